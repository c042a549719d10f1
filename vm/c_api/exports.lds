WEFT_1 {
  global: weft_*;
  local: *;
};
