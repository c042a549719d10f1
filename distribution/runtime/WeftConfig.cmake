if(NOT TARGET Weft::runtime)
  get_filename_component(_weft_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(Weft::runtime SHARED IMPORTED)
  set_target_properties(Weft::runtime PROPERTIES
    IMPORTED_LOCATION "${_weft_prefix}/lib/libweft.so.1"
    IMPORTED_SONAME libweft.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_weft_prefix}/include")
  unset(_weft_prefix)
endif()
