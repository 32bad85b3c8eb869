/* Whether what a member has loaded can stand in for the pool's model. Any replica may get a
 * request's buffers, and a twin or a server's model can be anything. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_AGREEMENT_H
#define ELK_BACKENDS_COMPOSITE_POOL_AGREEMENT_H

#include "format/description.h"

typedef enum elk_agreement {
    ELK_AGREES_ON_NOTHING,
    ELK_AGREES_ON_DEFAULTS, /* it can run the main graph, at the described shapes */
    ELK_AGREES_ON_EVERY_CALL,
} elk_agreement;

/* What `other` can run of `model`. It may have further entry points and open dimensions. */
elk_agreement elk_compare_models(const elk_description *other, const elk_description *model);

/* Whether it has no entry point and no open shape. An older server describes every model so. */
bool elk_has_only_defaults(const elk_description *description);

#endif
