#include "ir/text/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "ir/text/syntax.h"

namespace weft::text {
namespace {

constexpr int kMaxNesting = 256;

size_t WordEnd(std::string_view text, size_t start) {
  while (start < text.size() && IsWordCharacter(text[start])) ++start;
  return start;
}

size_t NumberEnd(std::string_view text) {
  size_t end = WordEnd(text, 0);
  if (text.substr(end).starts_with('.')) end = WordEnd(text, end + 1);
  const bool signed_exponent = !text.starts_with("0x") && text[end - 1] == 'e' &&
                               end < text.size() && (text[end] == '-' || text[end] == '+');
  return signed_exponent ? WordEnd(text, end + 1) : end;
}

}  // namespace

Lexer::Lexer(std::string_view source, std::string_view file_name) : file_name_(file_name) {
  line_starts_.push_back(source.data());
  for (const char& character : source) {
    if (character == '\n') line_starts_.push_back(&character + 1);
  }
  std::string_view rest = absl::StripLeadingAsciiWhitespace(source);
  while (!rest.empty()) {
    if (rest.starts_with('#')) {
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
    } else {
      tokens_.push_back(Scan(rest));
      rest.remove_prefix(tokens_.back().text.size());
    }
    rest = absl::StripLeadingAsciiWhitespace(rest);
  }
  tokens_.push_back({Token::Kind::kEnd, source.substr(source.size())});
}

Token Lexer::Scan(std::string_view rest) const {
  using Kind = Token::Kind;
  const char first = rest[0];
  const Token character = {Kind::kPunctuation, rest.substr(0, 1)};
  if (first == '"' || rest.starts_with("$\"")) {
    for (size_t i = first == '"' ? 1 : 2; i < rest.size() && rest[i] != '\n'; ++i) {
      if (rest[i] == '"')
        return {first == '"' ? Kind::kString : Kind::kWord, rest.substr(0, i + 1)};
      if (rest[i] == '\\') ++i;
    }
    FailAt(character, "this string does not end");
  }
  if (absl::ascii_isdigit(first)) return {Kind::kNumber, rest.substr(0, NumberEnd(rest))};
  if (IsWordCharacter(first)) return {Kind::kWord, rest.substr(0, WordEnd(rest, 0))};
  if (first == '$' && WordEnd(rest, 1) > 1) return {Kind::kWord, rest.substr(0, WordEnd(rest, 1))};
  if ((first == '%' || first == '@') && WordEnd(rest, 1) > 1) {
    return {Kind::kValue, rest.substr(0, WordEnd(rest, 1))};
  }
  for (const Infix& infix : kInfixes) {
    if (infix.spelling.size() == 2 && rest.starts_with(infix.spelling)) {
      return {Kind::kPunctuation, rest.substr(0, 2)};
    }
  }
  if (!absl::ascii_ispunct(first))
    FailAt(character, "unexpected ", '"' + absl::CEscape(character.text) + '"');
  return character;
}

const Token& Lexer::Peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

Token Lexer::Next() {
  const Token token = Peek();
  ++position_;
  return token;
}

void Lexer::SkipGroup() {
  int depth = 0;
  do {
    if (Peek().kind == Token::Kind::kEnd) FailExpecting("more");
    depth += (At("(") || At("[") || At("{")) - (At(")") || At("]") || At("}"));
    Next();
  } while (depth > 0);
}

bool Lexer::Accept(std::string_view text) {
  if (!At(text)) return false;
  ++position_;
  return true;
}

void Lexer::Expect(std::string_view text) {
  if (!Accept(text)) FailExpecting(absl::StrCat("'", text, "'"));
}

Token Lexer::Expect(Token::Kind kind, std::string_view what) {
  if (Peek().kind != kind) FailExpecting(what);
  return Next();
}

std::string Lexer::Unquote(const Token& token) const {
  if (!token.text.ends_with('"')) return std::string(token.text);
  std::string_view escaped = token.text.substr(token.text.find('"') + 1);
  escaped.remove_suffix(1);
  std::string contents;
  std::string problem;
  if (!absl::CUnescape(escaped, &contents, &problem)) FailAt(token, absl::CEscape(problem));
  return contents;
}

void Lexer::FailExpecting(std::string_view what) const {
  if (Peek().kind == Token::Kind::kEnd) FailAt(Peek(), "expected ", what, ", but the text ends");
  FailAt(Peek(), "expected ", what, ", not '", absl::CEscape(Peek().text.substr(0, 40)), "'");
}

std::string Lexer::Place(const Token& token) const {
  const auto next_line = std::ranges::upper_bound(line_starts_, token.text.data());
  return absl::StrCat(file_name_, ":", next_line - line_starts_.begin(), ":",
                      token.text.data() - next_line[-1] + 1);
}

Lexer::Nesting::Nesting(Lexer& lexer) : lexer_(lexer) {
  if (++lexer.depth_ > kMaxNesting) {
    lexer.FailAt(lexer.Peek(), "nesting is deeper than the limit of ", kMaxNesting);
  }
}

}  // namespace weft::text
