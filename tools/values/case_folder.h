#ifndef WEFT_TOOLS_VALUES_CASE_FOLDER_H_
#define WEFT_TOOLS_VALUES_CASE_FOLDER_H_

#include <string>
#include <vector>

#include "tools/values/named_value.h"
#include "vm/executable.h"

// The layout of ONNX's backend tests: CASE/model.onnx (or .onnxtxt), beside
// CASE/test_data_set_N/input_N.pb and output_N.pb.

namespace weft::tools {

struct CaseFolder {
  std::string path;
  std::string model;
  std::vector<std::string> data_sets;
};

// The case at `path`, or else all those under it, sorted. Fails if there is none.
std::vector<CaseFolder> FindCases(const std::string& path);

struct DataSet {
  Feed inputs;
  PortValues outputs;
};

// A value binds by its name if the model knows that, and otherwise by its file's number.
DataSet ReadDataSet(const std::string& path, const vm::Signature& signature);

// Replaces the folder `path`.
void WriteDataSet(const std::string& path, const std::vector<NamedValue>& inputs,
                  const std::vector<NamedValue>& outputs);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_CASE_FOLDER_H_
