#include "tilewright/tilewright.h"

const char *tilewright_version(void) {
    return TW_VERSION;
}
