let piped = data
  # A comment and a blank line may come between stages.

  | shuffle # or follow one
  | shard |
  take (10)
let after_operator = 1 +
  2 * # a comment
  -
  3
let next_line =
  # the value
  data
let wrapped = (1
  + 2
  not in [
    1
    , 2,
  ]
)
let call = normal(
  1 MB,
  stdev :
    1 kB,
)
let stages = [
  dense
  | logit,
]
phase brace_below
# a comment
{
}
