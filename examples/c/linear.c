// Runs testdata/examples/linear.onnx, once it is compiled. docs/c_api.md has the commands.

#include <stdio.h>
#include <weft.h>

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s linear.weftx\n", argv[0]);
    return 2;
  }
  float x[3] = {1, 2, 3};
  float y[2];
  const weft_tensor input = {x, sizeof x, WEFT_F32, 2, {1, 3}};
  weft_tensor output = {.data = y, .size = sizeof y};

  weft_model* model;
  weft_status status = weft_load_file(argv[1], NULL, &model);
  if (status == WEFT_OK) status = weft_run(model, &input, 1, &output, 1);
  if (status == WEFT_OK) {
    printf("%s = %g %g\n", weft_output(model, 0)->name, y[0], y[1]);
  } else {
    fprintf(stderr, "%s\n", weft_last_error());
  }
  weft_free(model);
  return status == WEFT_OK ? 0 : 1;
}
