cmake_minimum_required(VERSION 3.18)
project(user_training CXX)

find_package(Torch REQUIRED)
find_package(gradgate REQUIRED)

add_executable(train train.cpp)
target_link_libraries(train PRIVATE torch gradgate::recorder)
