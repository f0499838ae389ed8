package fakekops

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
)

func (c *command) delete() func(context.Context) error {
	yes := c.flags.BoolP("yes", "y", false, "")
	c.flags.Duration("wait", 0, "")
	c.flags.Duration("interval", 0, "")
	return c.onCluster(func(ctx context.Context, found *cluster) error {
		if !*yes {
			c.say("Must specify --yes to delete cluster")
			return nil
		} else if c.Has(DeleteTimesOut) || (c.Has(LateBalancer) && found.deletions.Add(1) == 1) {
			return errors.Join(found.deleteWorkers(ctx), errors.New("wait time exceeded during resources deletion"))
		}
		if err := c.s3.use(found.discovery, func(map[string]bool) {}); err != nil {
			return fmt.Errorf("error removing the OIDC documents: %w", err)
		}
		c.mu.Lock()
		delete(c.clusters, c.at)
		c.mu.Unlock()
		err := errors.Join(found.destroy(), c.s3.use(c.at.store, func(keys map[string]bool) { delete(keys, found.name+"/config") }))
		if config, unreadable := clientcmd.LoadFromFile(c.kubeconfigPath()); unreadable == nil {
			delete(config.Clusters, found.name)
			delete(config.AuthInfos, found.name)
			delete(config.Contexts, found.name)
			err = errors.Join(err, clientcmd.WriteToFile(*config, c.kubeconfigPath()))
		}
		c.say("Deleted cluster: %q", found.name)
		return err
	})
}

func (c *cluster) deleteWorkers(ctx context.Context) (err error) {
	s := c.snapshot()
	for i, g := range s.groups {
		if g.role == worker {
			c.change(func(s *status) { s.groups[i].launches = "" })
			for _, m := range s.machinesOf(g) {
				err = errors.Join(err, c.terminate(ctx, m))
			}
		}
	}
	return err
}
