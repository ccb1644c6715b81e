let größe = _private + _
let for = importer + lets + notes + inner + android + order + nonempty + matches + as_is
let labels = record(in: 1, not: 2, true: 3, match: 4, extends: 5)
let members = a.b.c + f(x).y + [a].name + (a).for + "a".b
let prefixes = not not - - a == not b
let no_arguments = f() + g ( )
let same_words = min(1 min, count(rules.model), data.format, skip) | skip(1) | unknown
phase for for phase extends for { for = for }
rule r for none {}
gadget unknown_kind { unknown_field = 1 }
