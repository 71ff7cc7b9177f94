//! The colours of the page and of its charts, on light and on dark. Each is a class and a variable of the style sheet.

/// Each with its light and its dark value.
const NAMED: [(&str, &str, &str); 25] = [
    ("paper", "#ffffff", "#0f1319"),
    ("plain", "#1c2128", "#e3e8ee"),
    ("faint", "#667080", "#8e99a8"),
    ("grid", "#e1e5ea", "#2a313c"),
    ("panel", "#f6f8fa", "#171d26"),
    ("read", "#0b6fd6", "#4aa3ff"),
    ("depth", "#0b6fd6", "#4aa3ff"),
    ("write", "#d45f00", "#ff9040"),
    ("trim", "#b03fb0", "#e58be5"),
    ("median", "#00909a", "#2cc7cf"),
    ("tail", "#8a45e0", "#b98aff"),
    ("fartail", "#cc3f78", "#ff7fae"),
    ("heat", "#c8682f", "#f09a66"),
    ("power", "#9a7700", "#d9b63c"),
    ("good", "#13854a", "#3fc47c"),
    ("warn", "#b26a00", "#eba937"),
    ("bad", "#d1242f", "#ff6b6b"),
    ("n0", "#0b6fd6", "#4aa3ff"),
    ("n1", "#d45f00", "#ff9040"),
    ("n2", "#13854a", "#3fc47c"),
    ("n3", "#8a45e0", "#b98aff"),
    ("n4", "#cc3f78", "#ff7fae"),
    ("n5", "#00a0b0", "#2cd7e4"),
    ("n6", "#a08400", "#e0cc4c"),
    ("n7", "#4b5563", "#c3cad4"),
];
/// Past so many drives or lines, their colours are spread round the circle of hues.
const NAMED_PLACES: usize = 8;
const LEAST_PLACES: usize = 32;
const GOLDEN_ANGLE: f64 = 137.508;

pub struct Colour {
    pub name: String,
    pub light: String,
    pub dark: String,
}

pub fn colours(drives: usize) -> Vec<Colour> {
    let mut colours = Vec::new();
    for (name, light, dark) in NAMED {
        colours.push(Colour { name: name.into(), light: light.into(), dark: dark.into() });
    }
    for place in NAMED_PLACES..drives.max(LEAST_PLACES) {
        let hue = (place as f64 * GOLDEN_ANGLE % 360.0).round();
        let lighter = place % 2 * 12;
        colours.push(Colour {
            name: format!("n{place}"),
            light: format!("hsl({hue}, 65%, {}%)", 32 + lighter),
            dark: format!("hsl({hue}, 65%, {}%)", 60 + lighter),
        });
    }
    colours
}
