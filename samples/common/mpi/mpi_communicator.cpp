#include <fmt/core.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "headroom/cli/progress.hpp"
#include "headroom/mpi/world.hpp"

namespace headroom::mpi {
namespace {

constexpr int data_tag = 0;
constexpr int status_tag = 1;
constexpr int following = -1;  // The status of a rank that stops because another has failed.

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error(fmt::format(
      "MPI failed: {}. Every rank must run the same command, and join each gather and each save.",
      text.data()));
}

int ask(int (*question)(MPI_Comm, int*), MPI_Comm group) {
  int answer = 0;
  check(question(group, &answer));
  return answer;
}

// A request that is done becomes null.
bool is_done(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE) {
  int done = 0;
  if (request != MPI_REQUEST_NULL) check(MPI_Test(&request, &done, status));
  return request == MPI_REQUEST_NULL;
}

// MPI's own waits spin for ever. This one gives its core to the other ranks, and gives up.
bool wait_until(const std::function<bool()>& is_ready, double limit_seconds) {
  static const pid_t launcher = getppid();
  const cli::Stopwatch clock;
  while (!is_ready()) {
    if (getppid() != launcher) _exit(1);  // The job was killed, so this rank must not train on.
    if (clock.seconds() > limit_seconds) return false;
    if (clock.seconds() < 0.002) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  return true;
}

class MpiWorld final : public World {
 public:
  MpiWorld() : World(ask(MPI_Comm_rank, MPI_COMM_WORLD), ask(MPI_Comm_size, MPI_COMM_WORLD)) {
    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    local_rank_ = ask(MPI_Comm_rank, machine);
    local_size_ = ask(MPI_Comm_size, machine);
    check(MPI_Comm_free(&machine));
    for (int from = 0; from < size(); ++from) {
      check(MPI_Irecv(&statuses_[from], 1, MPI_INT, from, status_tag, MPI_COMM_WORLD,
                      &endings_[from]));
    }
  }

  // If a rank never answered, MPI_Finalize would wait for it. The launcher then ends the job.
  ~MpiWorld() override {
    if (all_have_ended_) MPI_Finalize();
  }

  int local_rank() const override { return local_rank_; }
  int local_size() const override { return local_size_; }

  void exchange(std::span<const std::byte> out, int to, std::span<std::byte> in,
                int from) override {
    while (!out.empty() || !in.empty()) {
      const auto sent = std::min(std::ssize(out), largest_message_bytes);
      const auto received = std::min(std::ssize(in), largest_message_bytes);
      exchange_once(out.first(sent), to, in.first(received), from);
      out = out.subspan(sent);
      in = in.subspan(received);
    }
  }

  Verdict finish(int status) override {
    if (verdict_) return *verdict_;
    own_status_ = status;
    std::vector<MPI_Request> sends(size());
    for (int to = 0; to < size(); ++to) {
      check(MPI_Isend(&own_status_, 1, MPI_INT, to, status_tag, MPI_COMM_WORLD, &sends[to]));
    }
    const auto all_done = [](std::vector<MPI_Request>& requests) {
      return std::ranges::all_of(requests, [](MPI_Request& request) { return is_done(request); });
    };
    // After a failure the others have only their current layer to finish. After a success, a rank
    // that waits for this one in vain must give up first, so that it can clean up and say why.
    const double limit = status == 0 ? timeout_seconds + 30 : std::min(timeout_seconds, 30.0);
    all_have_ended_ = wait_until([&] { return all_done(endings_) && all_done(sends); }, limit);

    const std::optional<int> failed = first_failed_rank();
    if (!failed && !all_have_ended_) throw Error(no_answer("Another rank"));
    verdict_ = failed ? Verdict{statuses_[*failed], *failed} : Verdict{};
    return *verdict_;
  }

 private:
  void exchange_once(std::span<const std::byte> out, int to, std::span<std::byte> in, int from) {
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Request send = MPI_REQUEST_NULL;
    if (!in.empty()) {
      check(MPI_Irecv(in.data(), static_cast<int>(in.size()), MPI_BYTE, from, data_tag,
                      MPI_COMM_WORLD, &receive));
    }
    if (!out.empty()) {
      check(MPI_Isend(out.data(), static_cast<int>(out.size()), MPI_BYTE, to, data_tag,
                      MPI_COMM_WORLD, &send));
    }

    MPI_Status status = {};
    const auto is_over = [&] { return is_done(receive, &status) && is_done(send); };
    wait_until([&] { return is_over() || first_failed_rank(); }, timeout_seconds);
    if (!is_over()) give_up(receive, receive == MPI_REQUEST_NULL ? to : from);

    int received_bytes = 0;
    if (!in.empty()) check(MPI_Get_count(&status, MPI_BYTE, &received_bytes));
    if (received_bytes != std::ssize(in)) check(MPI_ERR_TRUNCATE);  // The ranks are out of step.
  }

  // It settles the verdict before it throws, so that no rank still reads a buffer that is freed.
  [[noreturn]] void give_up(MPI_Request& receive, int awaited) {
    if (receive != MPI_REQUEST_NULL) MPI_Cancel(&receive);
    if (first_failed_rank()) {
      finish(following);
      throw OtherRankFailed();
    }
    finish(1);
    throw Error(no_answer(fmt::format("Rank {}", awaited)));
  }

  std::optional<int> first_failed_rank() {
    for (int other = 0; other < size(); ++other) {
      if (is_done(endings_[other]) && statuses_[other] > 0) return other;
    }
    return std::nullopt;
  }

  std::string no_answer(const std::string& who) const {
    return fmt::format(
        "{} did not answer rank {} within {} seconds. Every rank must join each gather and each "
        "save. If it is only slow, raise --rank-timeout.",
        who, rank(), timeout_seconds);
  }

  int local_rank_ = 0;
  int local_size_ = 1;
  int own_status_ = 0;
  // Each rank sends its exit status once, and that can arrive at any time.
  std::vector<int> statuses_ = std::vector<int>(size());
  std::vector<MPI_Request> endings_ = std::vector<MPI_Request>(size());
  bool all_have_ended_ = false;
  std::optional<Verdict> verdict_;
};

// Under a launcher that it does not know, MPI takes each process for a whole job of one rank.
void require_own_launcher() {
#ifdef OPEN_MPI
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr) return;
  throw InputError(
      "The launcher sets PMI_* variables, as MPICH's mpiexec does, and this build uses Open MPI, "
      "so each process would train alone. Use --ranks, Open MPI's mpirun, or srun --mpi=pmix.");
#else
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return;
  throw InputError(
      "The launcher is Open MPI's, and this build uses another MPI, so each process would train "
      "alone. Use that MPI's mpiexec, or build with Open MPI.");
#endif
}

}  // namespace

std::unique_ptr<World> join_world() {
  require_own_launcher();
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  return std::make_unique<MpiWorld>();
}

}  // namespace headroom::mpi
