// CPU quotas, read from made-up /proc and /sys trees.
#include <ftw.h>
#include <limits.h>

#include "base/text.h"
#include "check.h"
#include "driver/files.h"
#include "runtime/quota.h"

#define V2_MOUNT "30 20 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS(top)                                                                  \
    "31 20 0:27 " top " /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"           \
    "32 20 0:28 " top " /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" \
    "33 20 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
#define V1_QUOTA(group, quota) \
    {group "/cpu.cfs_quota_us", quota "\n"}, {group "/cpu.cfs_period_us", "50000\n"}

static const struct {
    const char *title, *groups, *mounts;
    int cores;
    const char *files[6][2]; // under /sys/fs/cgroup
} cases[] = {
    {"no cgroups", "", "", INT_MAX},
    {"v2, no limit", "0::/\n", V2_MOUNT, INT_MAX, {{"cpu.max", "max 100000\n"}}},
    {"v2 in a namespace", "0::/\n", V2_MOUNT, 4, {{"cpu.max", "400000 100000\n"}}},
    {"part of a core", "0::/\n", V2_MOUNT, 1, {{"cpu.max", "1000 100000\n"}}},
    {"v2, an ancestor has the least",
     "0::/pods/one/main\n",
     V2_MOUNT,
     3,
     {{"pods/cpu.max", "800000 100000\n"},
      {"pods/one/cpu.max", "250000 100000\n"},
      {"pods/one/main/cpu.max", "max 100000\n"},
      {"pods/two/cpu.max", "100000 100000\n"}}},
    {"v1, no limit", "2:cpu,cpuacct:/\n", V1_MOUNTS("/"), INT_MAX, {V1_QUOTA("cpu,cpuacct", "-1")}},
    {"v1, beside other hierarchies",
     "3:cpuset:/other\n2:cpu,cpuacct:/jobs/7\n0::/\n",
     V1_MOUNTS("/"),
     6,
     {V1_QUOTA("cpu,cpuacct/jobs", "300000"), V1_QUOTA("cpu,cpuacct/other", "50000"),
      V1_QUOTA("cpuset/jobs", "50000")}},
    {"v1, with the container's group mounted",
     "2:cpu,cpuacct:/my docker/a\\x2db/inner\n",
     V1_MOUNTS("/my\\040docker/a\\134x2db"),
     2,
     {V1_QUOTA("cpu,cpuacct", "250000"), V1_QUOTA("cpu,cpuacct/inner", "100000")}},
    {"the mount is of another group",
     "2:cpu,cpuacct:/docker/ab\n",
     V1_MOUNTS("/docker/a"),
     INT_MAX,
     {V1_QUOTA("cpu,cpuacct", "50000")}},
    {"damaged", "0\n:\n0::/\n", " - cgroup2 \n" V2_MOUNT, INT_MAX, {{"cpu.max", "5 0\n"}}},
};

static void write_file(tw_context *context, const char *path, const char *text) {
    size_t length = (size_t)(strrchr(path, '/') - path);
    CHECK(tw_make_directories(context, tw_copy_string(context, path, length)) &&
          tw_append_to_file(path, text, strlen(text)));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void test_quotas(void *context) {
    for (int i = 0; i < TW_COUNT(cases); i++) {
        char root[] = "quota-XXXXXX";
        CHECK(mkdtemp(root));
        write_file(context, tw_format(context, "%s/proc/self/cgroup", root), cases[i].groups);
        write_file(context, tw_format(context, "%s/proc/self/mountinfo", root), cases[i].mounts);
        for (int k = 0; k < TW_COUNT(cases[i].files) && cases[i].files[k][0]; k++) {
            write_file(context,
                       tw_format(context, "%s/sys/fs/cgroup/%s", root, cases[i].files[k][0]),
                       cases[i].files[k][1]);
        }
        int cores = tw_cpu_quota(root);
        CHECK_THAT(cores == cases[i].cores, "%s: %d cores", cases[i].title, cores);
        CHECK(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
        CHECK(tw_cpu_quota(root) == INT_MAX);
    }
}

int main(void) {
    run_test(test_quotas);
    return check_status();
}
