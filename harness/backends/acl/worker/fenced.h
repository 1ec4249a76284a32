// Memory for one tensor, between unreadable pages, so that a kernel which strays shows itself.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <new>

// Which end of the tensor touches an unreadable page. Without one, stray reads pass and stray writes are noticed.
enum class Guard { NONE, AFTER, BEFORE };

class Fenced {
public:
    Fenced(size_t size, Guard guard) : size_(size), page_(sysconf(_SC_PAGESIZE)) {
        const size_t slack = guard == Guard::NONE ? page_ : 0;
        open_ = (size + page_ - 1) / page_ * page_ + 2 * slack;
        void *mapping = mmap(nullptr, open_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED) throw std::bad_alloc();
        start_ = static_cast<uint8_t *>(mapping) + page_;
        mprotect(start_, open_, PROT_READ | PROT_WRITE);
        std::memset(start_, CANARY, open_);
        data_ = guard == Guard::AFTER ? start_ + open_ - size : start_ + slack;
        std::memset(data_, 0, size);  // As the library's own allocator leaves a tensor's padding.
    }
    Fenced(const Fenced &) = delete;
    ~Fenced() { munmap(start_ - page_, open_ + 2 * page_); }

    uint8_t *data() const { return data_; }
    bool surroundings_intact() const { return untouched(start_, data_) && untouched(data_ + size_, start_ + open_); }

private:
    static constexpr uint8_t CANARY = 0xC7;

    static bool untouched(const uint8_t *begin, const uint8_t *end) {
        return begin == end || (*begin == CANARY && std::memcmp(begin, begin + 1, end - begin - 1) == 0);
    }

    size_t size_, page_, open_;
    uint8_t *start_, *data_;
};
