/* Work that changes with the step but is common to all sequences, such as a Kalman filter's covariance.
 *
 * A program gives it passes of its own: the first forward one, and the last backward one. Usually each group runs them
 * like any other. But if all sequences start them from the same state, the longest sequence runs them for all, as a
 * job of its own. The groups then copy its values, and add up the gradients that they send back to it. */
#ifndef RNNGEN_COMMON_H
#define RNNGEN_COMMON_H

#include "program.h"

/* In place of the common forward pass, and of the backward one. */
void take_common_values(const struct rows *sequences);
void give_common_gradients(const struct rows *sequences);

#endif
