cmake_minimum_required(VERSION 3.16)
project(matmul LANGUAGES C)

find_package(Tilewright 0.1 REQUIRED)
add_executable(matmul matmul.c)
target_link_libraries(matmul PRIVATE Tilewright::tilewright)
