//! The steps from an intent to a grant.

use super::{Action, Asked, Chain, State, check_ahead, check_basis};
use crate::{
    Digest, Millis, Rejection,
    approval::Matter,
    control::Control,
    host::{self, Runner},
    limits::{GRANT_MS, MAX_REVIEW_MS},
    record::{Decision, Grant, Intent},
    request::{Request, Review, Vote},
    session::Flow,
};

const WAITING: &[State] = &[State::Pending, State::Approved];

impl Action {
    pub(super) fn ask(intent: &Intent, hash: Digest, control: &Control, now: Millis) -> Result<Self, Rejection> {
        Rejection::unless_same("request", intent.renews, None)?;
        check_intent(intent, control, now)?;
        let asked = Asked {
            hash,
            arguments: intent.arguments,
            context: intent.context,
            runner: intent.runner,
            epoch: control.position(),
        };
        Ok(Self {
            tenant: intent.tenant.clone(),
            agent: intent.agent.clone(),
            tool: Some(intent.tool.clone()),
            state: State::Asked,
            due: Some(intent.expires),
            chain: Chain {
                asked: Some(asked),
                flow: kept(Flow { session: intent.session, ..Flow::default() }),
                ..Chain::default()
            },
        })
    }

    /// An approval by itself starts nothing: the agent must ask for the same call once more.
    pub(super) fn ask_again(
        &mut self,
        intent: &Intent,
        hash: Digest,
        control: &Control,
        now: Millis,
    ) -> Result<(), Rejection> {
        // The Observer sends an undecided or unclaimed intent again if its key was rotated meanwhile.
        if matches!(self.state, State::Asked | State::Reserved) && self.asked()?.hash == hash {
            return Err(Rejection::Duplicate);
        }
        self.expect(WAITING)?;
        self.check_due(now)?;
        check_intent(intent, control, now)?;
        let asked = self.asked()?;
        Rejection::unless_same("request", intent.renews, self.request().map(|request| request.decision))?;
        Rejection::unless_same("agent", (&intent.tenant, &intent.agent), (&self.tenant, &self.agent))?;
        Rejection::unless_same("tool", Some(&intent.tool), self.tool.as_ref())?;
        Rejection::unless_same("runner", intent.runner, asked.runner)?;
        Rejection::unless_same("session", intent.session, self.session())?;
        Rejection::unless_same("arguments", (intent.arguments, intent.context), (asked.arguments, asked.context))?;
        (self.state, self.due, self.chain.asked) = (State::Asked, Some(intent.expires), Some(Asked { hash, ..asked }));
        Ok(())
    }

    /// A later decision replaces an unclaimed grant.
    pub(super) fn decide(
        &mut self,
        decision: &Decision,
        hash: Digest,
        control: &Control,
        now: Millis,
    ) -> Result<(), Rejection> {
        self.expect(&[State::Asked, State::Reserved])?;
        let asked = self.asked()?;
        Rejection::unless_same("intent", decision.intent, asked.hash)?;
        self.check_due(now)?;
        check_basis(decision.basis, control)?;
        decision.check_form(asked.arguments)?;
        (self.chain.grant, self.chain.charged) =
            (None, decision.grant.as_ref().is_some_and(|grant| grant.charges.is_some()));
        if decision.grant.is_some() || decision.review.is_some() {
            control.roster().agent(&self.tenant, &self.agent).ok_or(Rejection::UnknownAgent)?;
            self.check_halts(control)?;
        }
        match (&decision.grant, &decision.review) {
            (Some(grant), _) => self.reserve(decision, grant, hash, control, now)?,
            (None, Some(review)) => self.park(decision, review, hash, control, now)?,
            (None, None) => self.state = State::Denied,
        }
        Ok(())
    }

    pub(super) fn vote(&mut self, vote: &Vote, control: &Control, now: Millis) -> Result<(), Rejection> {
        self.expect(WAITING)?;
        self.check_due(now)?;
        self.check_halts(control)?;
        let request = self.chain.request.as_mut().ok_or(Rejection::WrongState(self.state))?;
        request.take(&vote.ballot, control, now)?;
        self.state = request.state(control, now);
        Ok(())
    }

    pub(super) fn withdraw(&mut self) -> Result<(), Rejection> {
        self.expect(&[State::Asked, State::Reserved])?;
        self.state = State::NotDone;
        Ok(())
    }

    fn reserve(
        &mut self,
        decision: &Decision,
        grant: &Grant,
        hash: Digest,
        control: &Control,
        now: Millis,
    ) -> Result<(), Rejection> {
        Rejection::unless_same("tenant", &grant.tenant, &self.tenant)?;
        Rejection::unless_same("agent", &grant.agent, &self.agent)?;
        Rejection::unless_same("tool", Some(&grant.tool), self.tool.as_ref())?;
        Rejection::unless_same("runner", grant.runner, self.asked()?.runner)?;
        let min_approvals = control.catalogue().tools.get(&grant.tool).map_or(0, |offer| offer.min_approvals);
        grant.check_approval(decision.action, min_approvals, control, now)?;
        // A ballot that its voter has since taken back still verifies, so only those on record count.
        let own = grant.approval.iter().filter(|approval| approval.repeats.is_none());
        let recorded = self.request().map_or(&[][..], |request| &request.ballots);
        if !own.flat_map(|approval| &approval.ballots).all(|ballot| recorded.contains(ballot)) {
            return Err(Rejection::NotApproved);
        }
        self.chain.flow =
            kept(Flow { session: self.session(), facts: decision.facts.clone(), marks: grant.marks.clone() });
        self.state = State::Reserved;
        self.due = self.due.min(Some(grant.expires));
        (self.chain.grant, self.chain.screen) = (Some((hash, decision.basis)), grant.screen);
        if grant.runner == Runner::Host { self.spend(grant, control, now) } else { Ok(()) }
    }

    /// A host claims nothing, so its grant is spent as it is issued.
    fn spend(&mut self, grant: &Grant, control: &Control, now: Millis) -> Result<(), Rejection> {
        if control.catalogue().tools.contains_key(&grant.tool) {
            return Err(Rejection::malformed("a tool that the catalogue offers is run by the Executor alone"));
        }
        Rejection::unless_same("definition", grant.definition, host::definition())?;
        self.check_due(now)?;
        (self.state, self.due) = (State::Spent, None);
        self.chain = Chain { grant: self.chain.grant, flow: self.chain.flow.take(), ..Chain::default() };
        Ok(())
    }

    fn park(
        &mut self,
        decision: &Decision,
        review: &Review,
        hash: Digest,
        control: &Control,
        now: Millis,
    ) -> Result<(), Rejection> {
        check_ahead(review.expires, now, MAX_REVIEW_MS)?;
        let matter = Matter {
            action: decision.action,
            tenant: self.tenant.clone(),
            agent: self.agent.clone(),
            tool: self.tool.clone().ok_or(Rejection::WrongState(self.state))?,
            definition: review.definition,
            arguments: decision.transform.map_or(self.asked()?.arguments, |transform| transform.to),
        };
        let (needs, expires) = (review.needs.clone(), review.expires);
        let request = Request { decision: hash, basis: decision.basis, matter, needs, expires, ballots: Vec::new() };
        let request = request.succeed(self.chain.request.take().map(|earlier| *earlier));
        (self.state, self.due) = (request.state(control, now), Some(request.expires));
        self.chain.request = Some(request.into());
        Ok(())
    }

    fn asked(&self) -> Result<Asked, Rejection> {
        self.chain.asked.ok_or(Rejection::WrongState(self.state))
    }
}

fn check_intent(intent: &Intent, control: &Control, now: Millis) -> Result<(), Rejection> {
    control.roster().agent(&intent.tenant, &intent.agent).ok_or(Rejection::UnknownAgent)?;
    check_ahead(intent.expires, now, GRANT_MS)
}

fn kept(flow: Flow) -> Option<Box<Flow>> {
    (flow != Flow::default()).then(|| flow.into())
}
