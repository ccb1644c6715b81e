//! Tells a header from a row of data, by comparing a line with the lines below it.

use super::head::Row;

/// Words that name columns far more often than they are values.
const NAME_WORDS: &str = "abstract address annotation answer article audio author body caption category chosen city \
    class code col column comment completion content context country date desc description document email feature field \
    file filename filepath hypothesis id idx image img index input instruction key label lang language link mask message \
    name output passage path premise prompt query question rating rejected response review score sentence sentiment \
    source speaker split src status subject summary tag target text tgt time timestamp title topic transcript \
    transcription translation tweet type unnamed uri url user value video word";
const MAX_NAME_WORDS: usize = 3;
/// Among fewer values, the words of the first one can differ from the others by chance.
const MIN_WORD_VALUES: usize = 20;
/// Fewer values say too little about a column's range.
const MIN_OUTLIER_VALUES: usize = 10;
/// The numbers that head the columns of a table by years.
const YEARS: std::ops::RangeInclusive<i64> = 1800..=2200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The line has text above a column of numbers, dates or truth values.
    Header,
    /// All columns hold text, and the line reads like their names.
    LikelyHeader,
    Data,
    Unclear,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Missing,
    /// A number, a date, a time or a truth value, in any usual spelling.
    Typed,
    Text,
}

pub fn kind(field: &str) -> Kind {
    let is_one_of = |words: &[&str]| words.iter().any(|word| field.eq_ignore_ascii_case(word));
    let is_numeric = field.contains(|char: char| char.is_ascii_digit())
        && !field.starts_with(char::is_alphabetic)
        && field.chars().all(|char| !char.is_alphabetic() || "eETZ".contains(char));
    if is_one_of(&["", "na", "n/a", "nan", "null", "none", "inf", "-inf", "?", "-", "\\N"]) {
        Kind::Missing
    } else if is_numeric || is_one_of(&["true", "false"]) {
        Kind::Typed
    } else {
        Kind::Text
    }
}

/// One field of the line in question, and the values below it that are not missing.
struct Column<'a> {
    top: &'a str,
    values: Vec<&'a str>,
}

impl Column<'_> {
    fn all_values(&self, test: impl Fn(&str) -> bool) -> bool {
        !self.values.is_empty() && self.values.iter().all(|value| test(value))
    }

    fn is_text_above_typed(&self) -> bool {
        kind(self.top) == Kind::Text && self.all_values(|value| kind(value) == Kind::Typed)
    }

    /// Whether the top field is a number that lies further from the values than they lie from each other.
    fn is_outlier(&self) -> bool {
        let numbers: Vec<f64> = self.values.iter().filter_map(|value| value.parse().ok()).collect();
        let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
        let most = numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let is_far = |top: f64| top > most + (most - least) || top < least - (most - least);
        numbers.len() >= MIN_OUTLIER_VALUES && self.top.parse().is_ok_and(is_far)
    }

    /// Whether the top field occurs again, or has the form of all values, as `img_01.jpg` has above `img_02.jpg`.
    fn continues_values(&self) -> bool {
        let form = |text: &str| -> String {
            let mut marks: Vec<char> = text.chars().filter(|char| !char.is_alphabetic()).collect();
            marks.iter_mut().filter(|mark| mark.is_ascii_digit()).for_each(|mark| *mark = '0');
            marks.dedup();
            marks.into_iter().collect()
        };
        let top_form = form(self.top);
        let has_telling_form = top_form.contains(['0', '.', '/', '@', ':']);
        let is_sentence = |text: &str| text.split_whitespace().count() > 2 * MAX_NAME_WORDS;
        self.values.contains(&self.top)
            || (has_telling_form && self.all_values(|value| form(value) == top_form))
            || (is_sentence(self.top) && self.all_values(|value| value.contains(' ')))
    }

    /// Whether all values have something in common that the top field lacks: digits, the marks of a path, several
    /// words, or that they occur more than once.
    fn differs_from_values(&self) -> bool {
        let differs_in = |has: &dyn Fn(&str) -> bool| !has(self.top) && self.all_values(has);
        let has_other_form = differs_in(&|text| text.contains(|char: char| char.is_ascii_digit()))
            || differs_in(&|text| text.contains(['.', '/', '@', ':']));
        let has_other_words = differs_in(&|text| text.contains(' '))
            || differs_in(&|text| self.values.iter().filter(|value| **value == text).count() > 1);
        kind(self.top) == Kind::Text
            && ((has_other_form && self.values.len() > 1) || (has_other_words && self.values.len() >= MIN_WORD_VALUES))
    }
}

/// Whether the columns are named `a`, `b`, `c` or `x`, `y`, `z`, above values that are not such letters.
fn are_lettered(columns: &[Column]) -> bool {
    let letters = columns.iter().map(|column| column.top.to_ascii_lowercase());
    let counts_from = |first: char| letters.clone().eq((first..='z').take(columns.len()).map(String::from));
    let has_longer_values = columns.iter().any(|column| column.all_values(|value| value.len() > 1));
    columns.len() > 1 && has_longer_values && (counts_from('a') || counts_from('x'))
}

/// Whether a field is a usual name of a column, such as `label`, `image_path` or `Sentence 1`.
fn is_usual_name(field: &str) -> bool {
    let words: Vec<&str> = field.split(|char: char| !char.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_listed = |word: &&str| {
        let lowered = word.to_lowercase();
        let singular = lowered.strip_suffix('s').unwrap_or(&lowered);
        NAME_WORDS.split(' ').any(|name| name == lowered || name == singular)
    };
    words.len() <= MAX_NAME_WORDS && !field.contains(['/', '@', '!', '?']) && words.iter().any(is_listed)
}

/// Judges a line whose typed fields are `typed`. Such a line is a header only if its numbers label the columns.
fn judge_numbers(typed: &[&Column], has_text_above_typed: bool, has_index_column: bool) -> Verdict {
    let numbers: Vec<i64> = typed.iter().map_while(|column| column.top.parse().ok()).collect();
    let are_integers = numbers.len() == typed.len();
    let are_positions = are_integers && numbers.iter().copied().eq(0..numbers.len() as i64);
    let is_year = |text: &str| text.parse().is_ok_and(|number| YEARS.contains(&number));
    let are_years = typed.iter().all(|column| is_year(column.top) && column.all_values(|value| !is_year(value)));
    let is_above_other_values = |column: &&Column| column.all_values(|value| value.parse::<i64>().is_err());
    // The rows `0,1,2` and `3,4,5` are data.
    let goes_on_counting = typed[0].values.first().and_then(|value| value.parse().ok()) == Some(typed.len());
    // pandas numbers the columns of a table that has no names.
    let has_other_values = typed.iter().any(is_above_other_values);
    let are_labels = (are_years && numbers.is_sorted_by(|a, b| a < b)) || (are_positions && has_other_values);
    let has_other_signs = has_text_above_typed || has_index_column;
    if (are_labels && typed.len() > 1) || ((are_years || are_positions) && has_other_signs) {
        Verdict::Header
    } else if typed.len() > 1 && typed.iter().all(|column| column.is_outlier()) {
        // The numbers may label the columns, as wavelengths do.
        Verdict::Unclear
    } else if has_text_above_typed || are_labels || (are_positions && typed.len() > 2 && !goes_on_counting) {
        Verdict::Unclear
    } else {
        Verdict::Data
    }
}

/// Judges the first of `rows`.
pub fn judge(rows: &[Row]) -> Verdict {
    let Some((first, below)) = rows.split_first() else { return Verdict::Header };
    let column = |(position, top)| {
        let values = below.iter().filter_map(|row| row.fields.get(position)).map(String::as_str);
        Column { top, values: values.filter(|value| kind(value) != Kind::Missing).collect() }
    };
    let columns: Vec<Column> = first.fields.iter().map(String::as_str).enumerate().map(column).collect();
    let has_text_above_typed = columns.iter().any(Column::is_text_above_typed);
    // pandas leaves the column of its index without a name.
    let has_index_column = columns.len() > 1
        && columns[0].top.is_empty()
        && columns[0].values.len() == below.len()
        && columns[0].all_values(|value| value.parse::<u64>().is_ok());
    let typed: Vec<&Column> = columns.iter().filter(|column| kind(column.top) == Kind::Typed).collect();
    if !typed.is_empty() {
        return judge_numbers(&typed, has_text_above_typed, has_index_column);
    }
    let names = columns.iter().filter(|column| is_usual_name(column.top)).count();
    if has_text_above_typed {
        Verdict::Header
    } else if names == columns.len()
        && !columns.iter().any(|column| column.top.contains('.') || column.values.contains(&column.top))
    {
        Verdict::LikelyHeader
    } else if columns.iter().any(Column::continues_values) {
        if names == columns.len() { Verdict::Unclear } else { Verdict::Data }
    } else if 2 * names >= columns.len()
        || has_index_column
        || are_lettered(&columns)
        || columns.iter().any(Column::differs_from_values)
    {
        Verdict::LikelyHeader
    } else {
        Verdict::Unclear
    }
}
