// SPDX-License-Identifier: GPL-2.0-only
#include <semaphore.h>

#include "base/chore.h"
#include "fixture.h"

#define PATIENCE_MS 20000

static sem_t may_finish, is_released;

static void work(void *data)
{
	sem_wait(&may_finish);
}

static void release(void *data)
{
	sem_post(data);
}

static void the_result_comes_once_the_work_is_done(void **state)
{
	struct chore *chore = chore_start(work, release, &is_released);

	assert_null(chore_result(chore, 1));
	sem_post(&may_finish);
	assert_ptr_equal(chore_result(chore, PATIENCE_MS), &is_released);
	assert_ptr_equal(chore_result(chore, 0), &is_released);
	assert_int_equal(sem_trywait(&is_released), -1);
	chore_end(&chore);
	assert_int_equal(sem_trywait(&is_released), 0);
}

static void work_that_hangs_is_left_behind_with_its_data(void **state)
{
	struct chore *chore = chore_start(work, release, &is_released);

	chore_end(&chore);
	assert_null(chore);
	assert_int_equal(sem_trywait(&is_released), -1);
	sem_post(&may_finish);
	assert_int_equal(sem_wait(&is_released), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_result_comes_once_the_work_is_done),
		cmocka_unit_test(work_that_hangs_is_left_behind_with_its_data),
	};

	sem_init(&may_finish, 0, 0);
	sem_init(&is_released, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
