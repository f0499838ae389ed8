package fakekops

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/phasegate/phasegate/internal/testing/fakecluster"
)

const validationTimeout = 15 * time.Minute

func (c *command) rollingUpdate() func(context.Context) error {
	yes := c.flags.BoolP("yes", "y", false, "")
	chosen := c.flags.StringSlice("instance-group-roles", nil, "")
	limit := c.flags.Duration("validation-timeout", validationTimeout, "")
	c.acceptAPIFlags()
	return c.onCluster(func(ctx context.Context, found *cluster) error {
		if _, err := found.listNodes(ctx); err != nil {
			c.stderr.WriteString("Unable to reach the kubernetes API.\n")
			return err
		}
		for _, name := range *chosen {
			if !slices.ContainsFunc(roles, func(r role) bool { return r.flag == name }) {
				return fmt.Errorf("invalid instance group role %q", name)
			}
		}
		if !*yes && len(c.staleMachines(found.snapshot(), *chosen)) > 0 {
			c.say("Must specify --yes to rolling-update.")
			return nil
		}
		return c.roll(ctx, found, *chosen, *limit)
	})
}

func (c *command) roll(ctx context.Context, found *cluster, chosen []string, limit time.Duration) error {
	stale := c.staleMachines(found.snapshot(), chosen)
	stale = slices.DeleteFunc(stale, func(m machine) bool { return m.group.role == worker && c.Has(RollSkipsWorkers) })
	if len(stale) == 0 {
		c.say("No rolling-update required.")
	}
	for _, m := range stale {
		if err := found.replace(ctx, m, limit); err != nil {
			return err
		}
		c.warn("replaced instance %q", m.name)
	}
	return nil
}

// reconcile is how the scripts of kops's jobs upgrade a cluster.
func (c *command) reconcile() func(context.Context) error {
	yes := c.flags.BoolP("yes", "y", false, "")
	var wanted updating
	c.flags.BoolVar(&wanted.downgrade, "allow-kops-downgrade", false, "")
	return c.onCluster(func(ctx context.Context, found *cluster) error {
		if !*yes {
			return nil
		}
		for _, wanted.roles = range [][]string{{controlPlane.flag, apiServer.flag}, nil} {
			if err := c.apply(ctx, found, wanted); err != nil {
				return err
			}
			if err := c.roll(ctx, found, wanted.roles, validationTimeout); err != nil {
				return err
			}
		}
		return nil
	})
}

// staleMachines are in the order in which they are rolled.
func (c *command) staleMachines(s status, chosen []string) (stale []machine) {
	for _, rolled := range roles {
		if len(chosen) > 0 && !slices.Contains(chosen, rolled.flag) {
			continue
		}
		for _, g := range s.groups {
			for _, m := range s.machinesOf(g) {
				m.group = g
				if g.role == rolled && (m.version != g.launches || m.nodeup != g.nodeup) {
					stale = append(stale, m)
				}
			}
		}
	}
	return stale
}

func (c *cluster) replace(ctx context.Context, m machine, limit time.Duration) error {
	if err := c.awaitValid(ctx, m.group, limit); err != nil {
		return err
	}
	if err := c.terminate(ctx, m); err != nil {
		return err
	}
	c.launch(m.group)
	return c.awaitValid(ctx, m.group, limit)
}

// awaitValid overlooks only the failures of other worker groups.
func (c *cluster) awaitValid(ctx context.Context, rolled group, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return fakecluster.Persist(ctx, func() error {
		result, err := c.validate(ctx)
		for _, f := range result.Failures {
			if f.Group == nil || f.Group.Spec.Role == controlPlane.internal || f.Group.Metadata.Name == rolled.name {
				return fmt.Errorf("cluster did not validate within %s: %s", limit, f.Message)
			}
		}
		return err
	})
}
