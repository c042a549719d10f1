#include "importer/mlir/cursor.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

namespace weft::mlir {
namespace {

constexpr int kMaxNesting = 64;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '$'; }

bool IsOneOf(char c, std::string_view characters) { return characters.find(c) != characters.npos; }

}  // namespace

Cursor::Cursor(std::string_view text) : rest_(text), line_start_(text.data()) { Take(0); }

std::string_view Cursor::Take(size_t size) {
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(taken.size());
  while (!rest_.empty()) {
    if (rest_.starts_with("//")) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      continue;
    }
    if (!absl::ascii_isspace(rest_[0])) break;
    if (rest_[0] == '\n') {
      ++line_;
      line_start_ = rest_.data() + 1;
    }
    rest_.remove_prefix(1);
  }
  return taken;
}

bool Cursor::At(std::string_view token) const {
  if (!rest_.starts_with(token)) return false;
  return rest_.size() == token.size() || !absl::ascii_isalpha(token.back()) ||
         !IsWordCharacter(rest_[token.size()]);
}

bool Cursor::Accept(std::string_view token) { return At(token) && !Take(token.size()).empty(); }

bool Cursor::AcceptCharacter(char c) { return rest_.starts_with(c) && !Take(1).empty(); }

void Cursor::Expect(std::string_view token) {
  if (!Accept(token)) FailExpecting(absl::StrCat("'", token, "'"));
}

std::string_view Cursor::Word(std::string_view what) {
  size_t size = 0;
  while (size < rest_.size() && (IsWordCharacter(rest_[size]) || IsOneOf(rest_[size], "+-")) &&
         !rest_.substr(size).starts_with("->")) {
    ++size;
  }
  if (size == 0) FailExpecting(what);
  return Take(size);
}

std::string_view Cursor::Digits() { return Take(rest_.find_first_not_of("0123456789")); }

std::string Cursor::String() {
  if (!At("\"")) FailExpecting("a string");
  std::string contents;
  for (size_t start = 1;;) {
    size_t end = start;
    while (end < rest_.size() && rest_[end] != '"' && rest_[end] != '\\' && rest_[end] != '\n') {
      ++end;
    }
    contents.append(rest_.substr(start, end - start));
    if (end == rest_.size() || rest_[end] == '\n') FailHere("this string does not end");
    if (rest_[end] == '"') {
      Take(end + 1);
      return contents;
    }
    const std::string_view escape = rest_.substr(end + 1, 2);
    if (std::string byte; escape.size() == 2 && absl::HexStringToBytes(escape, &byte)) {
      contents += byte;
      start = end + 3;
    } else if (!escape.empty() && IsOneOf(escape[0], "nt\"\\")) {
      contents += escape[0] == 'n' ? '\n' : escape[0] == 't' ? '\t' : escape[0];
      start = end + 2;
    } else {
      FailHere("this string has an unknown escape");
    }
  }
}

std::string Cursor::WordOrString(std::string_view what) {
  return At("\"") ? String() : std::string(Word(what));
}

void Cursor::SkipBrackets() {
  if (AtEnd() || !IsOneOf(rest_[0], "([{")) FailExpecting("a bracket");
  int depth = 0;
  do {
    if (AtEnd()) FailExpecting("a closing bracket");
    if (At("\"")) {
      String();
      continue;
    }
    const char c = Take(1)[0];
    depth += IsOneOf(c, "([{") - IsOneOf(c, ")]}");
  } while (depth > 0);
}

std::string Cursor::Place() const {
  return absl::StrCat(line_, ":", rest_.data() - line_start_ + 1);
}

void Cursor::FailExpecting(std::string_view what) const {
  if (AtEnd()) FailHere("expected ", what, ", but the text ends");
  const std::string_view next = rest_.substr(0, 40);
  FailHere("expected ", what, ", not '", absl::CEscape(next.substr(0, next.find_first_of(" \r\n"))),
           "'");
}

void Cursor::RequireShallow(int depth) const {
  if (depth > kMaxNesting) FailHere("nesting is deeper than the limit of ", kMaxNesting);
}

}  // namespace weft::mlir
