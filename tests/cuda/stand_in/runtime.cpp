// The runtime's functions for the card, errors, streams and events.
#include <algorithm>
#include <cstdio>
#include <utility>

#include "cuda/stand_in/machine.hpp"

using headroom::stand_in::call;
using headroom::stand_in::close;
using headroom::stand_in::last_error;
using headroom::stand_in::machine;
using headroom::stand_in::note_wait;
using headroom::stand_in::open;
using headroom::stand_in::opened;
using headroom::stand_in::Queue;
using headroom::stand_in::queue_of;

// A stream is only a key for its queue, which events keep after the stream is destroyed.
struct CUstream_st {};

struct CUevent_st {
  std::shared_ptr<Queue> queue;  // Null until it is recorded.
  std::int64_t count = 0;

  bool happened() const { return !queue || queue->done() >= count; }
  void make_happen() const {
    if (queue) queue->run_until(count);
  }
};

// The headers name the parameters in a style of their own.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().settings.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call(__func__, [&] {
    if (machine().settings.driver_version / 1000 < CUDART_VERSION / 1000) {
      return cudaErrorInsufficientDriver;
    }
    *count = 1;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* index) {
  return call(__func__, [&] { *index = 0; });
}

cudaError_t cudaSetDevice(int index) {
  return call(__func__, [&] { return index == 0 ? cudaSuccess : cudaErrorInvalidDevice; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int /*index*/) {
  return call(__func__, [&] {
    *card = {};
    std::snprintf(card->name, sizeof card->name, "Stand-in GPU");
    card->uuid.bytes[sizeof card->uuid.bytes - 1] = machine().settings.card_number;
    card->major = machine().settings.major;
    card->minor = 6;
    card->memoryPoolsSupported = machine().settings.has_pools ? 1 : 0;
  });
}

cudaError_t cudaGetLastError() {
  return std::exchange(last_error(), cudaSuccess);
}

cudaError_t cudaPeekAtLastError() {
  return last_error();
}

const char* cudaGetErrorName(cudaError_t status) {
  return status == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation" : "cudaErrorOfStandIn";
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorMemoryAllocation ? "out of memory" : "a planted failure";
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call(__func__, [&] {
    auto& streams = machine().streams;
    int place = 1;
    const auto has_place = [&](const auto& other) { return other.second->place == place; };
    while (std::ranges::any_of(streams, has_place)) ++place;
    *stream = new CUstream_st;
    streams[*stream] = std::make_shared<Queue>(place);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call(__func__, [&] {
    queue_of(stream)->run_until(queue_of(stream)->pushed());
    note_wait("cudaStreamSynchronize");
  });
}

// As with CUDA, it does not wait: work that is still queued runs if an event of it is waited for.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call(__func__, [&] {
    int& places = machine().counts.places;
    places = std::max(places, queue_of(stream)->place + 1);
    machine().streams.erase(stream);
    delete stream;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call(__func__, [&] {
    if ((machine().settings.dropped_waits >> queue_of(stream)->place & 1) != 0) return;
    queue_of(stream)->push([point = open(event)] { point.make_happen(); });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call(__func__, [&] { *event = opened(new CUevent_st); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call(__func__, [&] { open(event) = {queue_of(stream), queue_of(stream)->pushed()}; });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call(__func__, [&] {
    if (open(event).happened()) return cudaSuccess;
    // So that a loop that polls comes to an end.
    event->queue->run_until(event->queue->done() + 1);
    return cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call(__func__, [&] {
    const bool blocks = !open(event).happened();
    event->make_happen();
    note_wait("cudaEventSynchronize", blocks);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call(__func__, [&] { close(event); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
