package fakekops

import (
	"testing"

	"github.com/phasegate/phasegate/internal/testing/fakeprogram"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// In gives a shell a kops and a cloud that last as long as the test, and a home folder of its own.
func In(t testing.TB, shell *testkit.Shell) *Cloud {
	t.Helper()
	cloud, err := Start(testkit.Build(t, fakeprogram.Relay), testkit.Programs(t))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, cloud.Close()) })
	shell.Env = append(shell.Env, cloud.Environ(shell.Env)...)
	shell.Env = append(shell.Env, "HOME="+shell.Dir, "JOB_NAME=", "PULL_NUMBER=", "KUBE_SSH_KEY_PATH=", "AWS_SSH_PRIVATE_KEY_FILE=",
		"AWS_SSH_PUBLIC_KEY_FILE=", "GCE_SSH_PRIVATE_KEY_FILE=", "GCE_SSH_PUBLIC_KEY_FILE=", "KUBE_SSH_USER=", "KOPS_BASE_URL=")
	return cloud
}
