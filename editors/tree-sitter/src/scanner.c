// The tokens that depend on the character after them, which tree-sitter's own lexer cannot look at.

#include "tree_sitter/parser.h"

enum Token { DOT, PER_SECOND, ATTACHED_PER_SECOND };

static bool is_space(int32_t c) { return c == ' ' || c == '\t'; }

// Outside ASCII, whatever is not part of a word is an error in either reading.
static bool is_word_char(int32_t c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c > 0x7f;
}

static bool take(TSLexer *lexer, int32_t c) {
  if (lexer->lookahead != c) return false;
  lexer->advance(lexer, false);
  return true;
}

bool tree_sitter_wlrun_external_scanner_scan(void *payload, TSLexer *lexer, const bool *valid) {
  (void)payload;

  // A dot has no space on either side.
  if (valid[DOT] && take(lexer, '.')) {
    lexer->result_symbol = DOT;
    return !is_space(lexer->lookahead);
  }

  // `200/s` is a rate, and `200/size` a division.
  if (valid[PER_SECOND]) {
    while (is_space(lexer->lookahead)) lexer->advance(lexer, true);
  } else if (!valid[ATTACHED_PER_SECOND]) {
    return false;
  }
  lexer->result_symbol = valid[PER_SECOND] ? PER_SECOND : ATTACHED_PER_SECOND;
  return take(lexer, '/') && take(lexer, 's') && !is_word_char(lexer->lookahead);
}

// The scanner has no state.

void *tree_sitter_wlrun_external_scanner_create(void) { return NULL; }

void tree_sitter_wlrun_external_scanner_destroy(void *payload) { (void)payload; }

unsigned tree_sitter_wlrun_external_scanner_serialize(void *payload, char *buffer) {
  (void)payload, (void)buffer;
  return 0;
}

void tree_sitter_wlrun_external_scanner_deserialize(void *payload, const char *buffer, unsigned length) {
  (void)payload, (void)buffer, (void)length;
}
