use super::*;
use proptest::prelude::*;

fn refusal<T: std::str::FromStr<Err = anyhow::Error> + std::fmt::Debug>(typed: &str) -> String {
    typed.parse::<T>().unwrap_err().to_string()
}

#[test]
fn sizes_are_binary_in_every_spelling() {
    for typed in ["4k", "4K", "4kB", "4 KiB", "4096", " 4kib ", "4Ki", "4096 bytes", "4_096"] {
        assert_eq!(typed.parse::<Bytes>().unwrap(), Bytes(4096), "{typed}");
    }
    assert_eq!("1.5k".parse::<Bytes>().unwrap(), Bytes(1536));
    assert!(refusal::<Bytes>("1,5k").contains("comma"));
    assert!(refusal::<Bytes>("-4k").contains("negative"));
    assert!(refusal::<Bytes>("4x").contains("not a size"));
    assert!(refusal::<Bytes>("9999999P").contains("limit"));
}

#[test]
fn rates_tell_counts_from_bandwidths() {
    for typed in ["50k", "50K", "50000", "50k IOPS", "50kiops", "5e4", "50k/s"] {
        assert_eq!(typed.parse::<Rate>().unwrap(), Rate::Iops(50_000.0), "{typed}");
    }
    assert!("800Mbps".parse::<Rate>().unwrap_err().to_string().contains("bits or bytes"));
    for typed in ["200MB/s", "200 mb/s", "200MBps", "0.2GB/s"] {
        assert_eq!(typed.parse::<Rate>().unwrap(), Rate::BytesPerS(2e8), "{typed}");
    }
    assert_eq!("1MiB/s".parse::<Rate>().unwrap(), Rate::BytesPerS(1_048_576.0));
    assert!(refusal::<Rate>("200M/s").contains("could be IOPS or bytes"));
    assert!(refusal::<Rate>("0").contains("unlimited"));
}

#[test]
fn times_add_up_their_parts() {
    let cases = [
        ("500ms", 0.5),
        ("90", 90.0),
        ("5m", 300.0),
        ("5 MIN", 300.0),
        ("1h 30m", 5400.0),
        ("2d", 172_800.0),
    ];
    for (typed, seconds) in cases {
        assert_eq!(typed.parse::<Nanos>().unwrap().as_secs(), seconds, "{typed}");
    }
    assert!(refusal::<Nanos>("1h30").contains("no unit"));
    assert!(refusal::<Nanos>("1:30").contains("not a time"));
}

#[test]
fn meters_may_print_units_and_exponents_but_not_columns() {
    for typed in ["9.5", " 9.5 W\r", "+9.500E+00", "9500 mW", "950e-2"] {
        assert_eq!(typed.parse::<Watts>().unwrap(), Watts(9.5), "{typed}");
    }
    for typed in ["nan", "inf", "-1", "12 3", "9,5", "ERR", "", "12 V"] {
        assert!(typed.parse::<Watts>().is_err(), "{typed}");
    }
}

#[test]
fn figures_keep_three_digits_across_unit_boundaries() {
    assert_eq!(show::count(318_400.0), "318k");
    assert_eq!(show::count(999_700.0), "1.00M");
    assert_eq!(show::latency(94_040.0), "94.0 µs");
    assert_eq!(show::bandwidth(1.3e9), "1.30 GB/s");
    assert_eq!(show::digits3(0.012_34), "0.0123");
    assert_eq!(Bytes(1536).to_string(), "1.5 KiB");
}

#[test]
fn escape_sequences_lose_their_power() {
    assert_eq!(text::plain("a\x1b[2Jb\u{9b}é\n"), "a\u{fffd}[2Jb\u{fffd}é ");
}

proptest! {
    #![proptest_config(crate::testing::seeded(512))]

    #[test]
    fn no_text_panics_a_parser(typed in "[0-9.eE+ _a-zµ%/,°-]{0,12}|\\PC{0,8}") {
        let _ = (typed.parse::<SizeOrPercent>(), typed.parse::<Celsius>(), typed.parse::<Watts>(), parse_count(&typed));
        prop_assert!(typed.parse::<Nanos>().ok().is_none_or(|time| time < Nanos::NEVER));
        prop_assert!(typed.parse::<Rate>().ok().is_none_or(|rate| rate.iops(512.0) > 0.0));
    }

    #[test]
    fn exact_spellings_parse_back(number in 0u64..1 << 40, shift in 0u32..10) {
        let size = Bytes(number << shift);
let time = Nanos(number << shift);
        prop_assert_eq!(size.exact().parse::<Bytes>().unwrap(), size);
        prop_assert_eq!(time.exact().parse::<Nanos>().unwrap(), time);
    }

    #[test]
    fn an_axis_covers_its_data(low in 0.0..1e9, width in 0.0..1e9, steps in 1usize..12) {
        let axis = scale::Scale::linear(low, low + width, steps);
        prop_assert!(axis.low <= low && axis.high >= (low + width) * 0.999_999);
        prop_assert!(axis.ticks.len() <= steps + 3);
    }
}

#[test]
fn a_line_never_ends_inside_a_word_or_between_a_number_and_its_unit() {
    let words = "at QD 32 it reads 3.29 GB/s, with --skip-precondition and p99 1.53 ms";
    for columns in 0..80 {
        let lines = super::text::wrapped(words, columns);
        assert_eq!(lines.join(" "), words);
        assert!(!lines.iter().any(|line| ["QD", "3.29", "1.53"].iter().any(|half| line.ends_with(half))));
        assert!(columns < 19 || lines.iter().all(|line| line.len() <= columns));
    }
    assert_eq!(super::text::clipped(words, 25), "at QD 32 it reads…");
}
