//! Tables as people save them, through the command.

use wgpu_mlp::data::table::{Table, TableOptions};
use wgpu_mlp::*;

use crate::common::*;

const QUICK: &str = "--hidden 8 --epochs 30 --device cpu";

/// 60 rows, whose price follows their size and town.
fn houses() -> Vec<Vec<String>> {
    let row = |at: usize| {
        let (size, town) = (40.5 + (at * 37 % 61) as f64, at % 3);
        let sold = format!("2023-{:02}-{:02}", at % 12 + 1, at % 28 + 1);
        let price = (1000.0 * size) as usize + 20_000 * town;
        [size.to_string(), ["Köln", "Bonn, Süd", "Essen"][town].into(), sold, price.to_string()]
            .to_vec()
    };
    [["size", "town", "sold", "price"].map(String::from).to_vec()]
        .into_iter()
        .chain((0..60).map(row))
        .collect()
}

fn csv(rows: &[Vec<String>], between: &str, ending: &str) -> String {
    let cell = |cell: &String| {
        if cell.contains(between.trim_end_matches(' ')) {
            format!("\"{cell}\"")
        } else {
            cell.clone()
        }
    };
    rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(between) + ending).collect()
}

fn changed(change: impl Fn(usize, &mut Vec<String>)) -> Vec<Vec<String>> {
    let mut rows = houses();
    rows.iter_mut().enumerate().for_each(|(at, row)| change(at, row));
    rows
}

fn plain(rows: &[Vec<String>]) -> String {
    csv(rows, ",", "\n")
}

fn trained() -> Folder {
    let folder = Folder::new();
    folder.write("houses.csv", plain(&houses()));
    folder.stdout(&format!("train houses.csv --target price --out m {QUICK}"));
    folder
}

#[test]
fn files_as_people_save_them_give_the_same_model_and_answers() {
    let (folder, clean) = (trained(), plain(&houses()));
    let (model, answers) =
        (Model::load(folder.path("m")).unwrap(), folder.stdout("predict m houses.csv"));
    let commas = changed(|_, row| row[0] = row[0].replace('.', ","));
    let day_first = changed(|at, row| {
        if at > 0 {
            row[2] = row[2].rsplit('-').collect::<Vec<_>>().join("/")
        }
    });
    let grouped = changed(|at, row| {
        if at > 0 {
            let at = row[3].len() - 3;
            row[3].insert(at, ',');
            row[3].insert(0, '$')
        }
    });
    let latin: Vec<u8> = clean.chars().map(|letter| letter as u8).collect();
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(Vec<u8>, &str); 13] = [
        (csv(&commas, ";", "\r\n").into(), ""),
        (plain(&commas).into(), ""),
        (csv(&houses(), "\t", "\r").into(), ""),
        (csv(&houses(), ", ", " \n\n").into(), ""),
        (format!("\u{feff}{}", clean.trim_end()).into(), ""),
        (format!("Houses, 2023\n,,,\n{clean},,,\n").into(), ""),
        (csv(&houses(), ",", ",\n").into(), ""),
        (clean.replacen("Köln", "Ko\u{308}ln", 3).into(), ""),
        (plain(&day_first).into(), ""),
        (plain(&grouped).into(), ""),
        (gzip(clean.as_bytes()), ""),
        (utf16, ""),
        (latin, "--encoding windows-1252"),
    ];
    for (index, (bytes, flags)) in variants.iter().enumerate() {
        folder.write("variant", bytes);
        folder.stdout(&format!("train variant --target price --out again {QUICK} {flags}"));
        assert_eq!(Model::load(folder.path("again")).unwrap().mlp, model.mlp, "variant {index}");
        assert_eq!(
            folder.stdout(&format!("predict m variant {flags}")),
            answers,
            "variant {index}"
        );
    }
    let piped = folder
        .command("predict m -")
        .stdin(std::fs::File::open(folder.path("houses.csv")).unwrap())
        .output()
        .unwrap();
    assert_eq!(piped.stdout, answers.as_bytes());
}

#[test]
fn faults_and_ambiguities_name_their_line_and_remedy() {
    let folder = Folder::new();
    let stray = changed(|at, row| {
        if at == 11 {
            row[0] = "three".into()
        }
    });
    let cases: [(Vec<u8>, &[&str]); 11] = [
        (
            plain(&changed(|at, row| row[0] += if at > 0 { " m²" } else { "" })).into(),
            &["line 2", "text after it"],
        ),
        (b"x;y;price\n1,5;2.25;2\n2,5;3.75;3\n".into(), &["line 2", "another decimal mark"]),
        (
            csv(&stray, ",", "\r\n").into(),
            &["line 12", "\"size\" holds \"three\"", "--categorical"],
        ),
        (
            plain(&changed(|at, row| {
                if at == 5 {
                    row[3] = "n.a.".into()
                }
            }))
            .into(),
            &["line 6", "\"n.a.\"", "--task"],
        ),
        (
            plain(&changed(|at, row| {
                if at == 7 {
                    row.push("extra".into())
                }
            }))
            .into(),
            &["line 8", "5 cells"],
        ),
        (b"x,price\n1,2\nK\xf6ln,3\n".into(), &["line 3", "--encoding"]),
        (b"x;price\n1,234;2\n2,345;3\n".into(), &["line 2", "1,234", "--decimal"]),
        (b"x,price\n01/02/2024,2\n03/04/2024,3\n".into(), &["line 2", "--date-order"]),
        (b"price,x\n1,a\n2,\"b\n3,c\n".into(), &["line 3", "quote"]),
        (b"x,price\na,1.5\nb,2\na,3\nTotal,6.5\n".into(), &["line 5", "sum of the others"]),
        (b"x,cost\n1,2\n".into(), &["no column \"price\"", "\"cost\""]),
    ];
    for (bytes, parts) in cases {
        folder.write("bad.csv", bytes);
        folder.fails("train bad.csv --target price --out m", parts);
    }
}

#[test]
fn training_says_what_each_column_is() {
    let folder = Folder::new();
    let rows = changed(|at, row| {
        let extra = match at {
            0 => ["id", "code", "notes", "country", "rooms"].map(String::from),
            _ => [
                (7000 + at).to_string(),
                format!("H{at}"),
                format!("a fine house, number {at}"),
                "DE".into(),
                if at == 33 { "?".into() } else { (at % 5).to_string() },
            ],
        };
        row.extend(extra);
        row[3].retain(|_| at % 20 != 1);
    });
    folder.write("wide.csv", plain(&rows));
    let notes = |flags| {
        folder
            .run(&format!("train wide.csv --target price --out m {QUICK} {flags}"), 0)
            .1
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_says(
        &notes(""),
        &[
            "dropped 3 rows with no target",
            "size number",
            "town category of 3",
            "sold date",
            "price target: regression",
            "id left out: an identifier",
            "code left out: an identifier",
            "notes left out: free text",
            "country left out: constant",
            "rooms number, with missing values",
        ],
    );
    assert_says(
        &notes("--categorical rooms --numeric id --drop town"),
        &["rooms category of 5", "id number", "town left out, as asked"],
    );
}

#[test]
fn negatives_may_be_written_as_accountants_do() {
    let folder = Folder::new();
    let encode = |cells: [&str; 2]| {
        let path = folder.write("t.csv", format!("x,y\n{},a\n{},b\n3,a\n", cells[0], cells[1]));
        Table::read(path, &TableOptions::target("y")).unwrap().encode(0.0, 0).unwrap().encoding
    };
    assert_eq!(encode(["($1.5)", "20-"]), encode(["-1.5", "-20"]));
}

#[test]
fn categories_that_look_alike_are_pointed_out() {
    let folder = Folder::new();
    folder.write("t.csv", plain(&houses()).replacen("Essen", "essen.", 1));
    let (_, notes) = folder.run(&format!("train t.csv --target price --out m {QUICK}"), 0);
    assert_says(&notes, &["\"Essen\" and \"essen.\" count as different"]);
}

/// The training notes on a table of 300 rows, or the error.
fn notes_on(flags: &str, status: i32, row: impl Fn(usize) -> String) -> String {
    let folder = Folder::new();
    folder.write(
        "t.csv",
        format!("v,x,y\n{}", (0..300).map(|at| row(at) + "\n").collect::<String>()),
    );
    let notes = folder
        .run(&format!("train t.csv --target y --out m --hidden 2 --epochs 1 {flags}"), status)
        .1;
    notes.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn many_stray_words_do_not_change_a_columns_type() {
    let dirty = |at: usize| {
        ["POA", "tbd", "x", "-"].get(at % 7).map_or(format!("{at}.5"), |word| word.to_string())
    };
    assert_says(
        &notes_on("", 1, |at| format!("{},1.5,{at}", dirty(at))),
        &["line 2", "--gaps \"POA\""],
    );
    assert_says(&notes_on("", 1, |at| format!("1.5,{at}.5,{}", dirty(at))), &["line 2", "target"]);
    assert_says(&notes_on("", 1, |at| format!("1.5,{at}.5,{at} kg")), &["line 2", "\"0 kg\""]);
    assert_says(
        &notes_on("--gaps -,POA,tbd,x", 0, |at| format!("{},1.5,{at}", dirty(at))),
        &["v number, with missing values"],
    );

    let folder = Folder::new();
    let late: String = (0..40).map(|at| format!("{at}.5,b\n")).collect();
    folder.write("t.csv", format!("v,y\n{}{late}", "none,a\n".repeat(9000)));
    folder.fails("train t.csv --target y --out m", &["\"none\"", "--gaps"]);
}

#[test]
fn only_columns_in_use_decide_the_decimal_mark() {
    assert_says(
        &notes_on("--drop v", 1, |at| format!("\"1,2\",{},\"13,{}\"", at % 9, at + 100)),
        &["--decimal"],
    );
}

#[test]
fn a_row_counter_is_left_out_but_a_repeating_one_is_not() {
    assert_says(
        &notes_on("", 0, |at| format!("{at},{},{at}.5", at % 100)),
        &["v left out: an identifier", "x number"],
    );
    assert_says(
        &notes_on("", 0, |at| {
            format!("2020-{:02},2020-01-05 {:02}:00:00 UTC,{at}.5", at % 12 + 1, at % 24)
        }),
        &["v date", "x date"],
    );
}

#[test]
fn every_row_of_a_new_file_is_answered() {
    let folder = Folder::new();
    folder.write("words.csv", "red,a\nblue,b\nred,a\nblue,b\n");
    folder.stdout("train words.csv --target 2 --out m");
    folder.write("new.csv", "blue\nred\n");
    assert_eq!(folder.stdout("predict m new.csv"), "prediction\nb\na\n");

    folder.write("codes.csv", "code,y\n1,a\n2,b\n1,a\n2,b\n");
    folder.stdout("train codes.csv --target y --categorical code --out m");
    folder.write("new.csv", "code\n2.0\n\"\"\n1.0\n");
    let answers = folder.stdout("predict m new.csv");
    assert!(
        answers.starts_with("prediction\nb\n")
            && answers.ends_with("a\n")
            && answers.lines().count() == 4
    );
}

#[test]
fn probabilities_as_targets_come_back_as_probabilities() {
    let folder = Folder::new();
    let rows: String = (0..100).map(|at| format!("{at}.5,{},{}\n", at / 50, 1 - at / 50)).collect();
    folder.write("t.csv", format!("x,a,b\n{rows}"));
    folder.stdout("train t.csv --target a,b --loss binary-cross-entropy --out m");
    assert!(folder.json("eval m t.csv")["r2"].as_f64() > Some(0.85));
}

#[test]
fn a_network_of_the_users_own_is_not_held_back_by_the_recipe() {
    let folder = trained();
    folder.stdout("train houses.csv --target price --hidden none --drop sold --out m");
    assert!(folder.json("eval m houses.csv")["r2"].as_f64() > Some(0.97));
}

#[test]
fn columns_are_matched_by_name() {
    let folder = trained();
    let expected = folder.stdout("predict m houses.csv");
    folder.write(
        "other.csv",
        plain(&changed(|_, row| {
            row[3] = "extra".into();
            row.reverse()
        })),
    );
    assert_eq!(folder.stdout("predict m other.csv"), expected);
    folder.write("other.csv", plain(&changed(|_, row| _ = row.remove(1))));
    folder.fails("predict m other.csv", &["no column \"town\""]);
}

#[test]
fn prediction_needs_no_target_and_takes_new_gaps_and_categories() {
    let folder = trained();
    folder.write(
        "new.csv",
        "ref,size,town,sold\n=1+1,45,Essen,2023-05-01\n-2,,Paris,NA\nc,95,Essen,2023-05-01\n",
    );
    let (answers, notes) = folder.run("predict m new.csv --keep ref", 0);
    let rows: Vec<(&str, &str)> =
        answers.lines().map(|line| line.split_once(',').unwrap()).collect();
    assert_eq!(rows.iter().map(|row| row.1).collect::<Vec<_>>(), ["ref", "'=1+1", "-2", "c"]);
    let prices: Vec<f64> = rows[1..].iter().map(|row| row.0.parse().unwrap()).collect();
    assert!(
        40_000.0 < prices[0]
            && prices[0] < prices[2]
            && prices[2] < 200_000.0
            && prices[1].is_finite(),
        "{prices:?}"
    );
    assert_says(&notes, &["Paris"]);
}

#[test]
fn labels_come_back_as_they_were_written() {
    let folder = Folder::new();
    for labels in [["no", "yes"], ["1", "2"], ["-1", "1"], ["07", "10"], ["1.1", "1.10"]] {
        let rows: String = (0..20).map(|at| format!("{}.5,{}\n", at, labels[at / 10])).collect();
        folder.write("t.csv", format!("x,y\n{rows}"));
        folder.stdout(&format!(
            "train t.csv --target y --out m {}",
            if labels[0] == "1.1" { "--task classification" } else { "" }
        ));
        let answers = folder.stdout("predict m t.csv");
        assert_eq!([1, 20].map(|line| answers.lines().nth(line).unwrap()), labels);
    }
}

#[test]
fn the_same_rows_with_and_without_a_header_give_the_same_model() {
    let folder = trained();
    folder.write("bare.csv", plain(&houses()[1..]));
    assert_eq!(
        folder.json(&format!("train bare.csv --target 4 --out bare {QUICK} --validation 0"))["rows"],
        60
    );
    folder.stdout(&format!("train bare.csv --target 4 --out bare {QUICK}"));
    let expected = folder.stdout("predict m houses.csv");
    for line in ["predict bare bare.csv", "predict bare houses.csv", "predict m bare.csv"] {
        assert_eq!(folder.stdout(line), expected, "{line}");
    }
}

#[test]
fn validation_takes_every_class_of_sorted_data_and_fits_nothing() {
    let folder = Folder::new();
    let encode = |outlier: usize| {
        let rows: String = (0..60)
            .map(|at| {
                format!(
                    "{}.5,{}\n",
                    if at == outlier { 1_000_000 } else { at },
                    ["a", "b", "c"][at / 20]
                )
            })
            .collect();
        Table::read(folder.write("t.csv", format!("x,y\n{rows}")), &TableOptions::target("y"))
            .unwrap()
            .encode(0.1, 0)
            .unwrap()
    };
    let clean = encode(usize::MAX);
    assert_eq!(clean.validation.unwrap().targets(), Targets::Classes(vec![0, 0, 1, 1, 2, 2]));
    assert_eq!((0..60).filter(|&row| encode(row).encoding == clean.encoding).count(), 6);
}

#[test]
fn an_unknown_label_stops_evaluation_and_shows_both_spellings() {
    let folder = Folder::new();
    folder.write("train.csv", "1.5, <=50K\n2.5, >50K\n1.2, <=50K\n2.7, >50K\n");
    folder.write("test.csv", "2.5, >50K.\n1.5, <=50K.\n");
    folder.stdout("train train.csv --target 2 --out m");
    folder.fails("eval m test.csv", &["\">50K.\"", "\">50K\"", "line 1"]);
}

#[test]
fn several_targets_are_fitted_in_their_own_units() {
    let folder = Folder::new();
    let rows: String = (0..200)
        .map(|at| {
            format!("{}.5,{},{}\n", 1_700_000_000 + at, 5e6 + 3.0 * at as f64, -0.001 * at as f64)
        })
        .collect();
    folder.write("t.csv", format!("time,big,small\n{rows}"));
    folder.stdout("train t.csv --target big,small --out m");
    let score = folder.json("eval m t.csv");
    assert!(
        [0, 1].iter().all(|&target| score["targets"][target]["r2"].as_f64() > Some(0.99)),
        "{score}"
    );
    assert!(folder.stdout("predict m t.csv").starts_with("prediction_big,prediction_small\n50000"));
}

#[test]
fn a_long_table_is_encoded_for_training_as_it_is_for_prediction() {
    let folder = Folder::new();
    // With the constant columns a row shrinks as it is encoded, and with the number it grows.
    for drop in ["x", "a"] {
        let rows: String = (0..10_000)
            .map(|at| format!("1,1,1,1,{}.5,k{},{}\n", at * 7 % 1001, at % 3, at % 2))
            .collect();
        let path = folder.write("t.csv", format!("a,b,c,d,x,kind,y\n{rows}"));
        let options = TableOptions { drop: vec![drop.into()], ..TableOptions::target("y") };
        let table = Table::read(&path, &options).unwrap().encode(0.0, 0).unwrap();
        let mut encoder =
            data::table::Encoder::open(&path, &table.encoding, &options.read).unwrap();
        let (again, _) = encoder.read_labelled(&table.classes).unwrap();
        assert!(inputs_of(&again) == inputs_of(&table.train), "without {drop}");
    }
}

#[test]
fn a_category_of_very_many_values_takes_few_inputs() {
    let (folder, rows) = (
        Folder::new(),
        (0..20_000).map(|at| format!("user{},{}\n", at / 2, at % 2)).collect::<String>(),
    );
    let options = TableOptions { categorical: vec!["user".into()], ..TableOptions::target("y") };
    let table = Table::read(folder.write("t.csv", format!("user,y\n{rows}")), &options)
        .unwrap()
        .encode(0.0, 0)
        .unwrap();
    assert_eq!(table.encoding.width(), 256);
}

#[test]
fn a_report_is_one_page_in_which_users_text_stays_text() {
    let folder = Folder::new();
    folder.write("t.csv", "<b>x,y\n1.5,<script>a\n2.5,b\n1.2,<script>a\n2.7,b\n");
    folder.stdout("train t.csv --target y --out m --validation 0.5 --report r.html");
    let page = String::from_utf8(folder.read("r.html")).unwrap();
    assert_says(
        &page,
        &["<svg", "Confusion matrix", "&lt;script&gt;a", "&lt;b&gt;x", "learning rate"],
    );
    assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("href="));
}
