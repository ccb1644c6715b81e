import assert from "node:assert/strict";
import { test } from "node:test";
import { render } from "../scripts/words.mjs";
import { read, snippets } from "./support.mjs";

const words = JSON.parse(read("words.json"));

for (const [file, text] of Object.entries(render())) {
  test(`${file} has the words of words.json`, () => assert.ok(read(file) === text, "stale: run `npm run words`"));
}

test("a new word in any list makes every file stale", () => {
  for (const list of Object.keys(words)) {
    for (const [file, text] of Object.entries(render({ ...words, [list]: [...words[list], "brand_new"] }))) {
      assert.match(text, /brand_new/, `${list} in ${file}`);
    }
  }
});

test("a list that no editor has a place for is refused", () => {
  assert.throws(() => render({ ...words, colours: ["red"] }), /no place for the lists: colours/);
});

test("snippets set only fields that exist", () => {
  for (const [prefix, text] of snippets()) {
    for (const [, name] of text.matchAll(/(\w+) = /g)) assert.ok(words.fields.includes(name), `${prefix}: ${name}`);
  }
});
