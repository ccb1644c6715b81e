// Accepts what grammar/wl.pest accepts. After a change, run `npm run parser`.
//
// Newlines end statements, so they are tokens, and each rule says where it allows them. Whether one ends an
// expression shows only at the next token; the conflicts let the parser try both readings until then.

const KEYWORDS = "import as let param extends match and or not in true false none".split(" ");
const OPERATORS = ["==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "and", "or", "in"];

/** @type {($: Rules) => Rule} */
const gap = ($) => optional($._gap);

/** @type {($: Rules) => Rule} */
const anyWord = ($) => choice($.identifier, ...KEYWORDS.map((keyword) => alias(keyword, $.identifier)));

/** @type {($: Rules) => Rule} */
const items = ($) =>
  seq(repeat(choice($._newline, ";", $.block, seq($._statement, choice($._newline, ";")))), optional($._statement));

/** @type {($: Rules, item: Rule) => Rule} */
const commaSeparated = ($, item) => seq(gap($), repeat(seq(item, gap($), ",", gap($))), optional(seq(item, gap($))));

module.exports = grammar({
  name: "wlrun",
  word: ($) => $.identifier,
  extras: ($) => [/[ \t]/, $.comment],
  externals: ($) => [$._dot, $._per_second, $._attached_per_second],
  reserved: { global: () => KEYWORDS },

  conflicts: ($) => [
    [$.pipeline],
    [$._wrapped_pipeline],
    [$._wrapped_operation],
    [$._expression, $.pipeline],
    [$._wrapped, $._wrapped_pipeline],
    [$._wrapped, $._wrapped_operation, $._wrapped_pipeline],
  ],

  rules: {
    source_file: items,

    block: ($) =>
      seq(
        field("kind", $.identifier),
        field("name", $.identifier),
        optional(seq("for", field("subject", anyWord($)))),
        optional(seq("extends", field("base", $.path))),
        gap($),
        field("body", $.body),
      ),
    body: ($) => seq("{", items($), "}"),

    _statement: ($) => choice($.import, $.binding, $.field),
    import: ($) => seq("import", field("path", $.string), optional(seq("as", field("alias", $.identifier)))),
    binding: ($) =>
      seq(choice("let", "param"), field("name", $.identifier), "=", gap($), field("value", $._expression)),
    field: ($) => seq(field("name", $.path), "=", gap($), field("value", $._expression)),
    path: ($) => seq($.identifier, repeat(seq(alias($._dot, "."), $.identifier))),

    // As in wl.pest, an operation is a flat run of operands: no editor needs their precedence.
    _expression: ($) => choice($._operand, $.operation, $.pipeline),
    operation: ($) => seq($._operand, repeat1(seq($._operator, gap($), $._operand))),
    pipeline: ($) => seq(choice($._operand, $.operation), repeat1(seq(gap($), "|", gap($), $.stage))),

    // Inside brackets a line may also start with an operator.
    _wrapped: ($) =>
      choice($._operand, alias($._wrapped_operation, $.operation), alias($._wrapped_pipeline, $.pipeline)),
    _wrapped_operation: ($) => seq($._operand, repeat1(seq(gap($), $._operator, gap($), $._operand))),
    _wrapped_pipeline: ($) =>
      seq(choice($._operand, alias($._wrapped_operation, $.operation)), repeat1(seq(gap($), "|", gap($), $.stage))),

    _operator: () => choice(...OPERATORS, seq("not", "in")),
    _operand: ($) => choice($.unary, $._atom),
    unary: ($) => seq(choice("-", "not"), gap($), $._operand),
    _atom: ($) =>
      choice($.quantity, $.string, $.boolean, $.none, $.list, $.group, $.match, $.call, $.reference, $.member),

    reference: ($) => $.identifier,
    member: ($) => seq(field("object", $._atom), alias($._dot, "."), field("name", $.identifier)),
    stage: ($) => seq(field("name", $.identifier), optional($.arguments)),
    call: ($) => seq(field("name", $.identifier), $.arguments),
    arguments: ($) => seq("(", commaSeparated($, choice($._wrapped, $.named_argument)), ")"),
    named_argument: ($) => seq(field("label", anyWord($)), ":", gap($), field("value", $._wrapped)),
    list: ($) => seq("[", commaSeparated($, $._wrapped), "]"),
    group: ($) => seq("(", gap($), $._wrapped, gap($), ")"),

    match: ($) => seq("match", gap($), field("subject", $._wrapped), gap($), $.arms),
    arms: ($) => {
      const end = choice(seq(gap($), ",", gap($)), seq(";", gap($)), $._gap);
      return seq("{", gap($), repeat(seq($.arm, end)), optional($.arm), "}");
    },
    arm: ($) =>
      seq(field("pattern", choice($.wildcard, $._expression)), gap($), "=>", gap($), field("value", $._expression)),
    wildcard: () => "_",

    boolean: () => choice("true", "false"),
    none: () => "none",

    quantity: ($) => seq($.number, optional($.unit)),
    number: () => /[0-9]+(_[0-9]+)*(\.[0-9]+(_[0-9]+)*)?([eE][+-]?[0-9]+)?/,
    unit: ($) => choice("%", $._per_second, seq($.identifier, optional($._attached_per_second))),

    string: ($) => seq('"', repeat(choice($.text, $.escape, $.interpolation)), token.immediate('"')),
    // The precedence keeps `#` from starting a comment.
    text: () => token.immediate(prec(1, /[^"\\{}\r\n]+/)),
    escape: () => token.immediate(/\{\{|\}\}|\\["\\nt]/),
    interpolation: ($) => seq(token.immediate("{"), $._expression, "}"),

    identifier: () => /[_\p{XID_Start}]\p{XID_Continue}*/u,
    comment: () => /#[^\r\n]*/,
    _gap: ($) => repeat1($._newline),
    _newline: () => /\r\n?|\n/,
  },
});
