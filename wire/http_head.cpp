#include "wire/http_head.hpp"

#include "wire/ascii.hpp"

namespace egressd {

std::optional<std::string_view> find_field(const Fields& fields, std::string_view name) {
  for (const Field& field : fields) {
    if (equals_ignoring_case(field.name, name)) return field.value;
  }
  return std::nullopt;
}

bool field_lists(const Fields& fields, std::string_view name, std::string_view token) {
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, name)) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      if (equals_ignoring_case(trim(take_until(rest, ',')), token)) return true;
    }
  }
  return false;
}

bool is_grpc(const Fields& fields) {
  std::string_view type = find_field(fields, "Content-Type").value_or("");
  type = take_until(type, ';');
  return equals_ignoring_case(trim(take_until(type, '+')), "application/grpc");
}

}  // namespace egressd
