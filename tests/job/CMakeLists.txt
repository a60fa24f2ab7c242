headroom_test(job SOURCES job_test.cpp LIBRARIES Headroom::finetune)
