// The frames of wire.py: two little-endian 64-bit lengths, a JSON header and a payload.
#pragma once

#define PICOJSON_USE_INT64
#include <picojson.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

using Json = picojson::value;
using Object = picojson::object;
using List = picojson::array;

constexpr int CHANNEL = 3;

struct Frame {
    Json header;
    std::string payload;
};

// Each input's elements in C order. They lie in the payload of the frame that brought them.
using Arrays = std::map<std::string, const char *>;

// Thrown for a run that gives no output.
struct Stopped {
    std::string status, message, phase;
};

inline std::vector<int64_t> integers(const Json &list) {
    std::vector<int64_t> values;
    for (const Json &item : list.get<List>()) values.push_back(item.get<int64_t>());
    return values;
}

inline Arrays unpack(const Json &listing, const std::string &payload) {
    Arrays arrays;
    for (const Json &entry : listing.get<List>())
        arrays[entry.get(0).to_str()] = payload.data() + entry.get(3).get<int64_t>();
    return arrays;
}

// Ends the process when the harness has closed the channel.
inline std::string read_exactly(size_t size) {
    std::string bytes(size, '\0');
    for (size_t done = 0; done < size;) {
        const ssize_t count = read(CHANNEL, &bytes[done], size - done);
        if (count <= 0) _exit(0);
        done += count;
    }
    return bytes;
}

inline Frame receive_frame() {
    uint64_t lengths[2];
    read_exactly(sizeof lengths).copy(reinterpret_cast<char *>(lengths), sizeof lengths);
    Frame frame;
    const std::string error = picojson::parse(frame.header, read_exactly(lengths[0]));
    if (!error.empty()) throw std::invalid_argument(error);
    frame.payload = read_exactly(lengths[1]);
    return frame;
}

inline void send_frame(const Frame &frame) {
    const std::string header = frame.header.serialize();
    const uint64_t lengths[2] = {header.size(), frame.payload.size()};
    const std::string bytes =
        std::string(reinterpret_cast<const char *>(lengths), sizeof lengths) + header + frame.payload;
    for (size_t done = 0; done < bytes.size();) {
        const ssize_t count = write(CHANNEL, &bytes[done], bytes.size() - done);
        if (count <= 0) _exit(0);
        done += count;
    }
}
