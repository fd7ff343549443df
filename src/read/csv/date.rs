//! Dates as people write them.

use jiff::civil::{Date, DateTime, Time};

use crate::read::number::is_number;
use crate::table::DateOrder;

/// Days since 1970, for a date with or without a time of day. A time zone is ignored: habits follow
/// the local clock.
pub(super) fn date(cell: &str, order: DateOrder) -> Option<f64> {
    let cell = cell.trim_end_matches(" UTC").trim_end_matches(" GMT");
    let moment = match cell.as_bytes().get(4) {
        Some(b'-') if cell.len() == "2024-01".len() => format!("{cell}-01").parse().ok(),
        Some(b'-') => cell.trim_end_matches('Z').parse::<DateTime>().ok(),
        _ => None,
    };
    let moment = moment.or_else(|| {
        let clock = cell.find(':').and_then(|colon| cell[..colon].rfind([' ', 'T']));
        let (day, time) = clock.map_or((cell, ""), |space| {
            (cell[..space].trim_end_matches([' ', ',']), &cell[space + 1..])
        });
        Some(calendar_day(day, order)?.to_datetime(time_of_day(time)?))
    })?;
    Some(moment.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_secs_f64() / 86_400.0)
}

fn calendar_day(text: &str, order: DateOrder) -> Option<Date> {
    let numeric: &[&str] = match order {
        DateOrder::DayFirst => &["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y"],
        DateOrder::MonthFirst => &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"],
    };
    let named = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%b %d %Y",
    ];
    // %Y takes any number of digits, so the year's range is what tells 24 from 2024.
    let plausible = |date: &Date| (1000..3000).contains(&date.year());
    numeric
        .iter()
        .chain(&named)
        .find_map(|format| Date::strptime(format, text).ok().filter(plausible))
}

fn time_of_day(text: &str) -> Option<Time> {
    let formats = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"];
    let read = || formats.iter().find_map(|format| Time::strptime(format, text).ok());
    if text.is_empty() { Some(Time::midnight()) } else { read() }
}

/// Whether a cell is a number or a date, in any spelling, as a column's name seldom is.
pub(super) fn is_value(cell: &str) -> bool {
    is_number(cell) || is_date(cell)
}

pub(super) fn is_date(cell: &str) -> bool {
    cell.len() < 48
        && cell.ends_with(|c: char| c.is_ascii_digit() || "ZMmCT".contains(c))
        && DateOrder::ALL.iter().any(|&order| date(cell, order).is_some())
}

/// The order of day and month that these cells show: `Some` if only one of the two reads them all.
pub(super) fn order_shown<'a>(mut cells: impl Iterator<Item = &'a str>) -> Option<DateOrder> {
    cells.find_map(|text| {
        match [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| date(text, order)) {
            [Some(_), None] => Some(DateOrder::DayFirst),
            [None, Some(_)] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    })
}

#[test]
fn dates_are_days_since_1970_in_every_usual_spelling() {
    for text in ["2024-02-01", "01/02/2024", "1.2.24", "1 Feb 2024", "February 1, 2024", "2024-02"]
    {
        assert_eq!(date(text, DateOrder::DayFirst), Some(19_754.0), "{text}");
    }
    assert_eq!(date("02/01/2024 6:00 PM", DateOrder::MonthFirst), Some(19_754.75));
    assert_eq!(date("2024-02-01T06:00:00+09:00", DateOrder::DayFirst), Some(19_754.25));
    assert!(!["31/31/2024", "2024", "1-2", "May"].into_iter().any(is_date));
    assert_eq!(order_shown(["01/02/2024", "02/13/2024"].into_iter()), Some(DateOrder::MonthFirst));
    assert_eq!(order_shown(["01/02/2024"].into_iter()), None);
}
