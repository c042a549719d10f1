#ifndef WEFT_IR_TEXT_LEXER_H_
#define WEFT_IR_TEXT_LEXER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace weft::text {

struct Token {
  enum class Kind : uint8_t {
    kWord,    // relu, f32, _0, $0, $"any name"
    kValue,   // %0, @weights
    kNumber,  // Without a sign.
    kString,
    kPunctuation,
    kEnd,
  };

  Kind kind;
  std::string_view text;  // As written.
};

// A cursor over the tokens of a text. Its errors name the place.
class Lexer {
 public:
  Lexer(std::string_view source, std::string_view file_name);

  const Token& Peek(size_t ahead = 0) const;
  Token Next();
  size_t position() const { return position_; }
  void Seek(size_t position) { position_ = position; }
  // Skips one token, and if it opens a bracket, all up to its partner.
  void SkipGroup();
  std::string Place(const Token& token) const;  // "file:line:column"
  bool At(std::string_view text) const { return Peek().text == text; }
  bool Accept(std::string_view text);
  void Expect(std::string_view text);
  Token Expect(Token::Kind kind, std::string_view what);
  std::string ExpectName() { return Unquote(Expect(Token::Kind::kWord, "a name")); }
  std::string ExpectString() { return Unquote(Expect(Token::Kind::kString, "a string")); }
  // The contents of a string or a word.
  std::string Unquote(const Token& token) const;

  // Calls `item` for each of one or more items between commas.
  template <typename Item>
  void Items(Item item) {
    do {
      item();
    } while (Accept(","));
  }
  // The same between brackets, where there may be none.
  template <typename Item>
  void List(std::string_view open, std::string_view close, Item item) {
    Expect(open);
    if (!At(close)) Items(item);
    Expect(close);
  }

  template <typename... Parts>
  [[noreturn]] void FailAt(const Token& token, const Parts&... parts) const {
    Fail(Place(token), ": ", parts...);
  }
  [[noreturn]] void FailExpecting(std::string_view what) const;

  // Runs `build`, and blames its errors on `token`.
  template <typename Build>
  auto Blame(const Token& token, Build build) const {
    try {
      return build();
    } catch (const Error& error) {
      FailAt(token, error.what());
    }
  }

  // Counts one level of nesting while it lives, and fails past the limit that protects the stack.
  class Nesting {
   public:
    explicit Nesting(Lexer& lexer);
    ~Nesting() { --lexer_.depth_; }

   private:
    Lexer& lexer_;
  };

 private:
  Token Scan(std::string_view rest) const;

  std::string_view file_name_;
  std::vector<Token> tokens_;
  std::vector<const char*> line_starts_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace weft::text

#endif  // WEFT_IR_TEXT_LEXER_H_
