let empty = match a {}
let commas = match a { 1 => 2, _ => 3, }
let semicolons = match a { 1 => 2; _x => 3; }
let lines = match [a, b]
{
  [true, 0] => 1
  -1 => f
  (2) => data
    | shuffle # a comment
  "x"
    =>
    4
  , _=>match b { none => 5 }
}
let member = match a { _ => b }.name + 1
