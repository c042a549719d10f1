#ifndef WEFT_IR_TEXT_KERNEL_PARSER_H_
#define WEFT_IR_TEXT_KERNEL_PARSER_H_

#include "ir/kernel.h"
#include "ir/text/expr_parser.h"
#include "ir/text/lexer.h"

namespace weft::text {

bool AtKernel(const Lexer& lexer);

// Reads a kernel or a lone stage. Its outputs must be in `scope` already.
Kernel ParseKernel(Lexer& lexer, Scope& scope, ExprParser& exprs);

}  // namespace weft::text

#endif  // WEFT_IR_TEXT_KERNEL_PARSER_H_
