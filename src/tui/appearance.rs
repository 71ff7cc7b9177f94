//! Colour and characters for terminals that have fewer. Views draw once, and this converts the result.

use ratatui::buffer::Buffer;
use ratatui::style::Color;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appearance {
    pub colour: bool,
    pub ascii: bool,
}

impl Appearance {
    pub fn detect(ascii: bool) -> Self {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let term = set("TERM").unwrap_or_default();
        // The Linux console's font has no braille, and a serial terminal may have nothing but ASCII.
        let serial = term.starts_with("vt") || term == "dumb";
        Self {
            colour: set("NO_COLOR").is_none() && !serial,
            ascii: ascii || serial || term == "linux" || lacks_utf8(),
        }
    }

    pub fn apply(self, buffer: &mut Buffer) {
        if self.colour && !self.ascii {
            return;
        }
        for cell in &mut buffer.content {
            if !self.colour {
                cell.fg = Color::Reset;
                cell.bg = Color::Reset;
            }
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(cell.symbol().chars().next().map_or('?', ascii));
            }
        }
    }
}

/// Whether the locale has another character set. With no locale at all, as in most containers, UTF-8 is the better guess.
pub fn lacks_utf8() -> bool {
    let mut locales = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().filter_map(|name| std::env::var(name).ok());
    locales
        .find(|locale| !locale.is_empty())
        .is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8"))
}

pub fn ascii(glyph: char) -> char {
    const TWINS: [(&str, char); 20] = [
        ("▁", '_'),
        ("▂▃", '-'),
        ("▅▆▇", '#'),
        ("─–━", '-'),
        ("│┊┃", '|'),
        ("╭╮╰╯┤✓±", '+'),
        ("·…░", '.'),
        ("µ", 'u'),
        ("°", '\''),
        ("≤◂←", '<'),
        ("≥▸→▶", '>'),
        ("↑▲", '^'),
        ("↓", 'v'),
        ("●", 'o'),
        ("◆", '*'),
        ("×✗■", 'x'),
        ("▒", ':'),
        ("▓", '%'),
        ("█▄▀", '#'),
        ("‖", '='),
    ];
    let Some(dots) = u32::from(glyph).checked_sub(0x2800).filter(|dots| *dots < 256) else {
        return TWINS.iter().find(|(glyphs, _)| glyphs.contains(glyph)).map_or('?', |(_, twin)| *twin);
    };
    match (dots.count_ones(), dots & 0x1b != 0, dots & 0xe4 != 0) {
        (7.., _, _) => '#',
        (_, true, true) => ':',
        (_, true, false) => '\'',
        _ => '.',
    }
}
