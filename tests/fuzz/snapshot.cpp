// The input's parts are the two slots' headers, and then both states. The checksums are filled in,
// since no mutation would guess them. An input of one part is the file itself.

#include <string>

#include "fuzz/support.hpp"
#include "headroom/core/io/digest.hpp"
#include "headroom/host_snapshots/detail/slice.hpp"
#include "headroom/host_snapshots/leftovers.hpp"
#include "headroom/host_snapshots/recovery.hpp"

namespace headroom::fuzz {
namespace {

ParameterStore& store() {
  static const auto device = make_cpu_device();
  static const auto store = make_plain_store(*device, {{"weight", {2}}});
  return *store;
}

void fill_in(std::string& header, std::string_view mark, std::string_view value) {
  const std::size_t place = header.find(mark);
  if (place != std::string::npos) header.replace(place, mark.size(), value);
}

// The part's last byte pads it, so that a header may lack the zero that ends its last string.
std::string header_of(std::string_view part, std::string_view state) {
  std::string header(part);
  fill_in(header, "$layout", slice::layout_of(store()));
  fill_in(header, "$state", digest_of(state));
  header.resize(slot_header_bytes, part.empty() ? '\0' : part.back());
  if (header.compare(8, 7, "$header") == 0) {
    header.replace(8, 32, digest_of(header.substr(40) + header.substr(0, 8)));
  }
  return header;
}

std::string file_of(std::string_view input) {
  if (input.find('\x1C') == std::string_view::npos) return std::string(input);
  const std::string_view first = take_part(input);
  const std::string_view second = take_part(input);
  const std::size_t half = input.size() / 2;
  return (header_of(first, input.substr(0, half)) + header_of(second, input.substr(half)))
      .append(input);
}

}  // namespace

void try_input(std::string_view input) {
  write(snapshot_file_name({"job", 0}), file_of(input));
  require(list_snapshots(folder()).size() == 1, "even a damaged snapshot is listed");

  SnapshotFile file("job", single_rank(), folder());
  const std::optional<Snapshot> found = find_snapshot(file).newest;
  if (!found) return;
  const SlotHeader& header = found->header;
  require(header.id > 0 && header.info.step >= 0 && header.info.updates >= 0, "counts are sound");
  require(std::ssize(file.state(found->slot)) == header.state_bytes, "the state fills its slot");
  load_snapshot(&file, *found, store());
}

}  // namespace headroom::fuzz
