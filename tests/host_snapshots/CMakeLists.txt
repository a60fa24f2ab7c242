headroom_test(host_snapshots ON_CUDA
              SOURCES copies_test.cpp host_snapshots_test.cpp snapshot_file_test.cpp
              LIBRARIES test_training Headroom::host_snapshots Headroom::rank0_saving)
