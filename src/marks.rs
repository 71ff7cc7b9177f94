//! Rare branches, which count their hits in tests. A long run of the simulation fails if it never reaches one.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumIter)]
pub enum Mark {
    DialReplacesStep,
    DialInterruptsPlan,
    DialWaitsForDrain,
    VerifiedWritesKeepPlace,
    ReadBackBeforeOverwrite,
    ReadBackForgone,
    ResumedInSegment,
    WarmsUpAgain,
    ThreadsAdded,
    RoundChanged,
    GaveUpOnDrive,
    DoubtAfterGap,
    TemperatureDisbelieved,
    HostSpoiledStep,
    StreamNeverRan,
    HoldUnmet,
    MeterDied,
    IoUnfinishedAtKill,
    LacksPreparation,
    PeriodMissedRate,
    NoWholePeriod,
    TrialCutShort,
    #[cfg(test)]
    PacedWorkTimed,
    #[cfg(test)]
    HeldRateChecked,
    #[cfg(test)]
    WeightsChecked,
    #[cfg(test)]
    TwinPlan,
    #[cfg(test)]
    TwinLimits,
    #[cfg(test)]
    TwinLeftAlone,
    #[cfg(test)]
    TwinExport,
}

#[cfg(test)]
thread_local! {
    static HITS: std::cell::RefCell<std::collections::HashMap<Mark, u64>> = Default::default();
}

pub fn hit(_mark: Mark) {
    #[cfg(test)]
    HITS.with_borrow_mut(|hits| *hits.entry(_mark).or_default() += 1);
}

/// Those of this thread.
#[cfg(test)]
pub fn take_hits() -> std::collections::HashMap<Mark, u64> {
    HITS.take()
}
