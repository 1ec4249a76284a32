// Once loaded, makes CPUID trap and answers it without the bits that HIDE_CPUID lists as leaf:subleaf:register:bit.
#define _GNU_SOURCE
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ARCH_SET_CPUID = 0x1012, MOST = 128 };
static struct { unsigned leaf, subleaf, reg, bit; } hidden[MOST];
static int count;
static struct sigaction previous;

static void answer(int signum, siginfo_t *info, void *context) {
    greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (const unsigned char *)regs[REG_RIP];
    if (info->si_code != SI_KERNEL || code[0] != 0x0F || code[1] != 0xA2) {
        sigaction(signum, &previous, NULL);  // A real fault happens again, for the handler before this one.
        if (info->si_code <= 0) raise(signum);
        return;
    }
    unsigned leaf = regs[REG_RAX], subleaf = regs[REG_RCX], out[4];
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, subleaf, out[0], out[1], out[2], out[3]);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    for (int i = 0; i < count; i++)
        if (hidden[i].leaf == leaf && (leaf == 1 || hidden[i].subleaf == subleaf))
            out[hidden[i].reg & 3] &= ~(1u << hidden[i].bit);
    regs[REG_RAX] = out[0], regs[REG_RBX] = out[1], regs[REG_RCX] = out[2], regs[REG_RDX] = out[3];
    regs[REG_RIP] += 2;
}

// Returns 0 on success. Call it again after installing another handler of SIGSEGV.
int hide_cpuid(void) {
    const char *list = getenv("HIDE_CPUID");
    int used;
    for (count = 0; list && count < MOST; count++, list += used)
        if (sscanf(list, "%u:%u:%u:%u%n", &hidden[count].leaf, &hidden[count].subleaf, &hidden[count].reg,
                   &hidden[count].bit, &used) < 4)
            break;
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO | SA_ONSTACK}, old;
    sigaction(SIGSEGV, &action, &old);
    if (old.sa_sigaction != answer) previous = old;
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
}
