#include "common/unicode.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <cstring>

namespace gradgate {

bool is_utf16(std::string_view head) {
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) return true;
  return head.size() >= 4 && (head[0] == 0) != (head[1] == 0) && std::ranges::count(head.substr(0, 256), '\0') > 1;
}

std::string as_utf8(std::string bytes) {
  if (is_utf16(bytes)) {
    using boost::endian::order;
    const order stored = bytes[0] == 0 || bytes.starts_with("\xFE\xFF") ? order::big : order::little;
    std::u16string units(bytes.size() / 2, u'\0');
    std::memcpy(units.data(), bytes.data(), 2 * units.size());
    for (char16_t& unit : units) boost::endian::conditional_reverse_inplace(unit, stored, order::native);
    bytes = boost::nowide::utf::convert_string<char>(units.data(), units.data() + units.size());
  }
  while (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

}  // namespace gradgate
