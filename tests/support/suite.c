#include "tests/support/suite.h"

#include <stdlib.h>

int main(void) {
    // libcheck's four seconds are too few under sanitizers and software Vulkan.
    setenv("CK_DEFAULT_TIMEOUT", "900", 0);
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
