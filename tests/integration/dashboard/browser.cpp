#include "browser.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/text.hpp"

namespace gradgate::testing {

std::optional<fs::path> Browser::find() {
  for (const char* name : {"chromium", "chromium-browser", "google-chrome"}) {
    if (auto path = find_program(name, "/", environment_variable("PATH"))) return path;
  }
  return std::nullopt;
}

Browser::Browser(const fs::path& program) {
  std::array<int, 2> in{};
  std::array<int, 2> out{};
  if (::pipe2(in.data(), O_CLOEXEC) != 0 || ::pipe2(out.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipes");
  // Chromium's own sandbox refuses to start as root.
  const auto line = fmt::format(
      "exec {0} --headless --remote-debugging-pipe {1} --user-data-dir={2} --window-size=1280,900 --disable-gpu "
      "--no-first-run --no-proxy-server --disable-background-networking --disable-component-update --disable-sync "
      "--disable-breakpad --disable-dev-shm-usage '--host-resolver-rules=MAP * ~NOTFOUND' about:blank "
      "3<&0 4>&1 </dev/null >{2}/log 2>&1",
      shell_quote(program.string()), ::geteuid() == 0 ? "--no-sandbox" : "", shell_quote(profile_.path().string()));
  pid_ = ::fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ == 0) {
    ::setpgid(0, 0);
    ::dup2(in[0], STDIN_FILENO);
    ::dup2(out[1], STDOUT_FILENO);
    ::execl("/bin/sh", "sh", "-c", line.c_str(), nullptr);
    ::_exit(127);
  }
  ::close(in[0]);
  ::close(out[1]);
  to_browser_ = in[1];
  from_browser_ = out[0];
  const Json target = call("Target.createTarget", {{"url", "about:blank"}});
  session_ = call("Target.attachToTarget", {{"targetId", target["targetId"]}, {"flatten", true}})["sessionId"];
  for (const char* domain : {"Page", "Runtime", "Log", "Network"}) call(fmt::format("{}.enable", domain));
}

Browser::~Browser() {
  ::close(to_browser_);
  ::close(from_browser_);
  ::kill(-pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

Json Browser::receive() {
  while (unread_.find('\0') == std::string::npos) {
    std::array<char, 65536> block{};
    pollfd ready{.fd = from_browser_, .events = POLLIN};
    const auto count = ::poll(&ready, 1, 120000) == 1 ? ::read(from_browser_, block.data(), block.size()) : 0;
    if (count <= 0) throw std::runtime_error("Chromium does not answer: " + read_tail(profile_.path() / "log", 2000));
    unread_.append(block.data(), static_cast<std::size_t>(count));
  }
  const auto end = unread_.find('\0');
  Json message = Json::parse(unread_.substr(0, end));
  unread_.erase(0, end + 1);
  const auto field = [&](const char* pointer) { return message.value(Json::json_pointer(pointer), ""); };
  const std::string event = field("/method");
  const std::string url = field("/params/request/url");
  const bool fetched =
      !url.empty() && field("/params/type") != "Document" && !url.starts_with("data:") && !url.starts_with("blob:");
  if (fetched || event == "Runtime.exceptionThrown" || field("/params/entry/level") == "error") {
    troubles_.push_back(message.dump());
  }
  loaded_ |= event == "Page.loadEventFired";
  return message;
}

Json Browser::call(const std::string& method, const Json& params) {
  Json request = {{"id", ++last_id_}, {"method", method}, {"params", params}};
  if (!session_.empty()) request["sessionId"] = session_;
  const std::string text = dump_json(request);
  if (::write(to_browser_, text.c_str(), text.size() + 1) < 0) throw std::runtime_error("Chromium is gone");
  Json answer = receive();
  while (answer.value("id", 0) != last_id_) answer = receive();
  if (answer.contains("error")) throw std::runtime_error(method + ": " + answer.dump());
  return answer["result"];
}

void Browser::wait_for_paint() {
  evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))");
}

void Browser::open(const fs::path& file, const std::string& fragment) {
  // By way of a blank page, or a new fragment would not load the file again.
  for (const auto& url : {std::string("about:blank"), "file://" + file.string() + fragment}) {
    loaded_ = false;
    call("Page.navigate", {{"url", url}});
    while (!loaded_) receive();
  }
}

Json Browser::evaluate(const std::string& expression) {
  const auto script =
      "{ const all = (selector) => [...document.querySelectorAll(selector)];"
      "const text = (selector) => all(selector).map((node) => node.textContent).join('|');" +
      expression + "}";
  const Json answer =
      call("Runtime.evaluate", {{"expression", script}, {"returnByValue", true}, {"awaitPromise", true}});
  if (answer.contains("exceptionDetails")) throw std::runtime_error(expression + ": " + answer["result"].dump());
  return answer["result"].value("value", Json());
}

void Browser::press(const std::string& key) {
  const std::map<std::string, int> codes{{"Tab", 9},  {"Enter", 13},      {"Escape", 27},
                                         {"End", 35}, {"ArrowRight", 39}, {"ArrowDown", 40}};
  for (const char* type : {"keyDown", "keyUp"}) {
    call(
        "Input.dispatchKeyEvent",
        {{"type", type}, {"key", key}, {"windowsVirtualKeyCode", codes.at(key)}, {"text", key == "Enter" ? "\r" : ""}});
  }
  wait_for_paint();
}

void Browser::choose(const std::string& label, const std::string& option) {
  evaluate(
      fmt::format("const node = all('select').find((one) => one.ariaLabel === {});"
                  "[...node.options].find((one) => one.text.startsWith({})).selected = true;"
                  "node.dispatchEvent(new Event('change'))",
                  dump_json(label), dump_json(option)));
  wait_for_paint();
}

}  // namespace gradgate::testing
