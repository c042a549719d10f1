#ifndef WEFT_OPS_RECURRENT_H_
#define WEFT_OPS_RECURRENT_H_

#include "ir/registry.h"

namespace weft::ops {

// RNN, GRU and LSTM.
Registry RecurrentOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_RECURRENT_H_
