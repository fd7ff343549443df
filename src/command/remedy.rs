//! The library's messages name a setting by its field, in backticks. Here those become flags.

const FLAGS: &[(&str, &str)] = &[
    ("activations", "--activation"),
    ("beta2", "--beta2"),
    ("categorical", "--categorical"),
    ("checkpoint", "--checkpoint"),
    ("class_weights", "--class-weights"),
    ("date_order", "--date-order"),
    ("dates", "--date"),
    ("decimal", "--decimal"),
    ("delimiter", "--delimiter"),
    ("drop", "--drop"),
    ("encoding", "--encoding"),
    ("epochs", "--epochs"),
    ("epsilon", "--epsilon"),
    ("folds", "--folds"),
    ("from", "--from"),
    ("gamma", "--gamma"),
    ("gaps", "--gaps"),
    ("grid", "--grid"),
    ("group", "--group"),
    ("header", "--header"),
    ("interval", "--interval"),
    ("keep", "--keep"),
    ("labels", "--labels"),
    ("loss", "--loss"),
    ("numeric", "--numeric"),
    ("output_activation", "--output-activation"),
    ("patience", "--patience"),
    ("prefix", "--prefix"),
    ("probabilities", "--probabilities"),
    ("resume", "--resume"),
    ("row_weights", "--row-weights"),
    ("schedule", "--schedule"),
    ("skip_lines", "--skip-lines"),
    ("steps", "--steps"),
    ("targets", "--target"),
    ("task", "--task"),
    ("threshold", "--threshold"),
    ("time", "--time"),
    ("validation", "--validation"),
    ("weight", "--weight"),
];

pub fn with_flags(message: &str) -> String {
    let replace =
        |text: String, (field, flag): &(&str, &str)| text.replace(&format!("`{field}`"), flag);
    FLAGS.iter().fold(message.into(), replace)
}
