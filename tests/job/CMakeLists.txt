headroom_test(job SOURCES flags_test.cpp job_test.cpp LIBRARIES Headroom::finetune)
