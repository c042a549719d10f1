cmake_minimum_required(VERSION 3.16)
project(linear C)

find_package(Weft 0.1 REQUIRED)
add_executable(linear linear.c)
target_link_libraries(linear PRIVATE Weft::runtime)
