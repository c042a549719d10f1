#ifndef WEFT_IMPORTER_MLIR_CURSOR_H_
#define WEFT_IMPORTER_MLIR_CURSOR_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"

namespace weft::mlir {

// A position in MLIR text. It skips white space and comments, and its errors start with
// "line:column".
class Cursor {
 public:
  explicit Cursor(std::string_view text);

  bool AtEnd() const { return rest_.empty(); }
  // A `token` that ends in a letter does not match the start of a longer name.
  bool At(std::string_view token) const;
  bool Accept(std::string_view token);
  void Expect(std::string_view token);

  // An identifier or a number, such as "torch.onnx.axis" or "-1.5e+00".
  std::string_view Word(std::string_view what);
  // The digits ahead, even where letters follow them, as in "3x4xf32".
  std::string_view Digits();
  // Drops one character, even from the middle of a word.
  bool AcceptCharacter(char c);
  std::string String();
  std::string WordOrString(std::string_view what);
  // Skips an opening bracket, and everything up to its partner.
  void SkipBrackets();
  // Returns false on the last line.
  bool SkipToNextLine() { return !Take(rest_.find('\n')).empty() && !AtEnd(); }

  // Calls `item` for each item of a list between brackets, which may be empty.
  template <typename Item>
  void List(std::string_view open, std::string_view close, Item item) {
    Expect(open);
    if (Accept(close)) return;
    do {
      item();
    } while (Accept(","));
    Expect(close);
  }

  int line() const { return line_; }
  std::string Place() const;
  template <typename... Parts>
  [[noreturn]] void FailHere(const Parts&... parts) const {
    Fail(Place(), ": ", parts...);
  }
  [[noreturn]] void FailExpecting(std::string_view what) const;
  // Protects the stack of a parser that recurses.
  void RequireShallow(int depth) const;

 private:
  std::string_view Take(size_t size);

  std::string_view rest_;
  const char* line_start_;
  int line_ = 1;
};

}  // namespace weft::mlir

#endif  // WEFT_IMPORTER_MLIR_CURSOR_H_
