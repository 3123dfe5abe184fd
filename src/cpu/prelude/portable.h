// Any CPU: 16-byte vectors, and the plain form of every primitive.
#ifndef TW_PRELUDE_PORTABLE_H
#define TW_PRELUDE_PORTABLE_H

#define TW_LANES 4
#define TW_REGISTERS 16
#include "vector.h"

#endif
