#include "scenario/yaml.hpp"

#include <fmt/format.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <boost/nowide/utf/convert.hpp>
#include <map>
#include <set>
#include <sstream>

#include "common/text.hpp"
#include "common/unicode.hpp"
#include "scenario/placeholders.hpp"

namespace gradgate {
namespace {

constexpr std::size_t max_nesting = 32;
constexpr std::size_t max_mapping_keys = 1000;
constexpr std::size_t max_expanded_bytes = std::size_t{32} << 20;

bool is_utf8(const std::string& text) {
  return boost::nowide::utf::convert_string<char>(text.data(), text.data() + text.size()) == text;
}

/// Builds nodes from the parser's events. yaml-cpp's own tree keeps duplicate keys and has no limits.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::shared_ptr<const Origin> origin) : origin_(std::move(origin)) {}

  Node take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(start(Node::Kind::null, mark), anchor); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Node node = start(Node::Kind::scalar, mark, tag);
    node.text = text;
    node.quoted = tag == "!" || tag.ends_with(":str");
    if (!is_utf8(text) || text.find('\0') != std::string::npos) node.fail("this is not text; save the file as UTF-8");
    add(std::move(node), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Node alias = start(Node::Kind::null, mark);
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) alias.fail("an alias cannot stand inside its own anchor; write the value out");
    charge(target->second, open_.size(), alias);
    add(target->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open(start(Node::Kind::list, mark, tag), anchor, style);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open(start(Node::Kind::map, mark, tag), anchor, style);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor;
  };

  Node start(Node::Kind kind, const YAML::Mark& mark, const std::string& tag = "?") {
    Node node{.kind = kind, .origin = origin_, .line = mark.line + 1};
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:")) {
      node.fail(fmt::format("the tag `{}` means nothing here; put a value that starts with ! in quotes", tag));
    }
    charge(node, open_.size(), node);
    return node;
  }

  void charge(const Node& node, std::size_t depth, const Node& blamed) {
    if (depth > max_nesting) blamed.fail(fmt::format("nesting is over the limit of {} levels", max_nesting));
    bytes_ += sizeof(Node) + node.key.size() + node.text.size();
    if (bytes_ > max_expanded_bytes) {
      blamed.fail(fmt::format("with its aliases expanded, the scenario is over the limit of {} MiB; split it",
                              max_expanded_bytes >> 20));
    }
    for (const Node& child : node.children) charge(child, depth + 1, blamed);
  }

  void open(Node node, YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
    node.flow = style == YAML::EmitterStyle::Flow;
    open_.push_back({.node = std::move(node), .anchor = anchor});
  }

  void close() {
    Open last = std::move(open_.back());
    open_.pop_back();
    if (last.node.kind == Node::Kind::map) pair_up(last.node);
    add(std::move(last.node), last.anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      charge(node, 0, node);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      root_ = std::move(node);
    } else {
      open_.back().node.children.push_back(std::move(node));
    }
  }

  /// Turns a mapping's alternating keys and values into keyed children.
  static void pair_up(Node& map) {
    std::vector<Node> parts = std::exchange(map.children, {});
    // To YAML an unquoted {steps} is a mapping; its author meant the placeholder.
    if (map.flow && parts.size() == 2 && parts[1].kind == Node::Kind::null && is_identifier(parts[0].text)) {
      map = {.kind = Node::Kind::scalar, .text = "{" + parts[0].text + "}", .origin = map.origin, .line = map.line};
      return;
    }
    std::map<std::string, int> lines;
    std::vector<Node> merged;
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
      const Node& key = parts[i];
      Node& value = parts[i + 1];
      if (key.kind != Node::Kind::scalar) key.fail("a key must be a word; put text that starts with { in quotes");
      value.key = key.text;
      value.line = key.line;
      if (key.text == "<<" && !key.quoted) {
        std::ranges::move(value.as_list(), std::back_inserter(merged));
      } else if (const auto [first, fresh] = lines.emplace(key.text, key.line); fresh) {
        map.children.push_back(std::move(value));
      } else {
        key.fail(fmt::format("duplicate key `{}`, first on line {}; keep one", key.text, first->second));
      }
    }
    for (const Node& other : merged) {
      for (const Node& entry : other.as_map()) {
        if (lines.emplace(entry.key, entry.line).second) map.children.push_back(entry);
      }
    }
    if (lines.size() > max_mapping_keys)
      map.fail(fmt::format("a mapping is over the limit of {} keys", max_mapping_keys));
  }

  std::shared_ptr<const Origin> origin_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t bytes_ = 0;
  Node root_;
};

[[noreturn]] void fail_syntax(const std::shared_ptr<const Origin>& origin, const YAML::Exception& error) {
  const auto lines = split(origin->text, '\n');
  auto number = static_cast<std::size_t>(std::clamp(error.mark.line, 0, static_cast<int>(lines.size()) - 1));
  while (number > 0 && trim(lines[number]).empty()) --number;
  const std::string& line = lines[number];
  std::string fix = "check the indentation and brackets up to here, and quote text that holds `: ` or ` #`";
  if (contains(line.substr(0, line.find_first_not_of(" \t")), "\t")) {
    fix = "indent with spaces, not tabs";
  } else if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    fix = "a quote on this line or above is never closed";
  } else if (contains(line, "\u00A0") || (number > 0 && contains(lines[number - 1], "\u00A0"))) {
    fix = "there is a no-break space on this line or the one above; type a plain one";
  } else if (line.starts_with("```")) {
    fix = "remove the Markdown fence";
  } else if (!placeholders_in(line).empty()) {
    fix = "put text with a {placeholder} in quotes";
  }
  Node{.origin = origin, .line = static_cast<int>(number) + 1}.fail(
      fmt::format("not valid YAML ({}); {}", error.msg, fix));
}

/// JSON escapes a character beyond U+FFFF as two halves, which YAML does not allow.
std::string join_surrogates(std::string text) {
  if (!contains(text, "\\u") || !Json::accept(text)) return text;
  std::string joined;
  for (std::size_t i = 0; i < text.size();) {
    const bool escape = text[i] == '\\';
    const std::string code = escape ? lower(text.substr(i + 1, 3)) : "";
    const bool pair = code >= "ud8" && code <= "udb";
    const std::string piece = text.substr(i, pair ? 12 : 1 + static_cast<std::size_t>(escape));
    joined += pair ? Json::parse('"' + piece + '"').get<std::string>() : piece;
    i += piece.size();
  }
  return joined;
}

void emit(YAML::Emitter& out, const Node& node) {
  if (node.kind == Node::Kind::null) {
    out << YAML::Null;
  } else if (node.kind == Node::Kind::scalar) {
    const bool looks_typed = parse_flag(node.text) || !Value::parse(node.text).json.is_string();
    if ((node.quoted && looks_typed) || contains(node.text, "?")) out << YAML::DoubleQuoted;
    out << node.text;
  } else {
    const bool map = node.kind == Node::Kind::map;
    if (node.flow) out << YAML::Flow;
    out << (map ? YAML::BeginMap : YAML::BeginSeq);
    for (const Node& child : node.children) {
      if (map) out << child.key;
      emit(out, child);
    }
    out << (map ? YAML::EndMap : YAML::EndSeq);
  }
}

}  // namespace

std::string decode_scenario(const std::string& bytes) {
  const std::string text = as_utf8(bytes);
  const std::string_view rest = text;
  std::string plain;
  for (std::size_t i = 0; i < rest.size(); ++i) {
    if (!rest.substr(i).starts_with("\r\n")) plain += rest[i] == '\r' ? '\n' : rest[i];
  }
  return plain;
}

Node parse_yaml(const std::string& text, const std::string& label) {
  const auto origin = std::make_shared<const Origin>(Origin{.label = label, .text = text});
  const Node file{.origin = origin, .line = 1};
  if (text.size() > max_scenario_bytes) file.fail(fmt::format("over the limit of {} bytes", max_scenario_bytes));
  // yaml-cpp takes either byte for the end of its input.
  if (const auto at = text.find_first_of(std::string_view("\0\4", 2)); at != std::string::npos) {
    file.fail("this is not text; save the file as UTF-8", text.substr(at, 1));
  }
  // Without the comment, yaml-cpp lets a quote that is never closed swallow the rest of the file.
  std::istringstream input(join_surrogates(text) + (text.ends_with('\n') ? "#" : "\n#"));
  try {
    YAML::Parser parser(input);
    TreeBuilder first(origin);
    TreeBuilder second(origin);
    parser.HandleNextDocument(first);
    parser.HandleNextDocument(second);
    Node root = first.take();
    if (const Node extra = second.take(); extra.kind != Node::Kind::null || parser) {
      (extra.origin ? extra : file).fail("a second document starts here; keep one scenario in a file");
    }
    if (root.kind == Node::Kind::null) file.fail("the file is empty; a scenario needs a `subject` and a `grid`");
    return root;
  } catch (const YAML::Exception& error) {
    fail_syntax(origin, error);
  }
}

std::string write_yaml(const Node& root) {
  YAML::Emitter out;
  emit(out, root);
  return std::string(out.c_str()) + "\n";
}

}  // namespace gradgate
