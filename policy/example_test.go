package policy_test

import (
	"fmt"

	"github.com/llmretry/llmretry/policy"
)

func ExamplePolicy_Patch() {
	p, err := policy.Default().Patch([]byte(`{"retry": {"max_retries": 2}, "failover": [{"provider": "azure"}]}`))
	fmt.Println(p.Retry.MaxRetries, p.Failover, err)

	_, err = p.Patch([]byte(`{"retry": {"jitter": 2}}`))
	fmt.Println(err)
	// Output:
	// 2 [azure] <nil>
	// retry.jitter: must be from 0 to 1
}
