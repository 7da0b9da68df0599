// Requests that cloud metadata services answer. Each asks for a listing, never for a credential.
#pragma once

#include <array>

namespace egressd {

struct MetadataRequest {
  const char* method;
  const char* target;
  const char* fields = "";
};

inline constexpr const char* metadata_v4 = "169.254.169.254";

// AWS, Azure and Google.
inline constexpr auto metadata_listings = std::to_array<MetadataRequest>({
    {"GET", "/latest/meta-data/"},
    {"GET", "/metadata/versions", "Metadata: true\r\n"},
    {"GET", "/computeMetadata/v1/", "Metadata-Flavor: Google\r\n"},
});

}  // namespace egressd
