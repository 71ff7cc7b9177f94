//! Figures three rows high, to be read from across the room.

#[rustfmt::skip]
const DIGITS: [[&str; 3]; 10] = [
    ["▄▄▄", "█ █", "█▄█"], ["▄▄ ", " █ ", "▄█▄"], ["▄▄▄", "▄▄█", "█▄▄"], ["▄▄▄", " ▄█", "▄▄█"], ["▄ ▄", "█▄█", "  █"],
    ["▄▄▄", "█▄▄", "▄▄█"], ["▄▄▄", "█▄▄", "█▄█"], ["▄▄▄", "  █", "  █"], ["▄▄▄", "█▄█", "█▄█"], ["▄▄▄", "█▄█", "▄▄█"],
];

/// The number that `figure` starts with, drawn large, with its unit at its foot.
pub fn large(figure: &str) -> [String; 3] {
    let (number, unit) =
        figure.split_at(figure.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(figure.len()));
    let glyph = |c: char| c.to_digit(10).map_or([" ", " ", "▄"], |digit| DIGITS[digit as usize]);
    let mut rows =
        [0, 1, 2].map(|row| number.chars().map(|c| format!("{} ", glyph(c)[row])).collect::<String>());
    rows[2] += unit.trim();
    rows
}
