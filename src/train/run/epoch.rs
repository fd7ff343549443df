//! The end of an epoch: its scores, and keeping the best weights.

use super::divergence::DIVERGENCE_RATIO;
use super::member_state::BestWeights;
use super::{MemberState, Run};
use crate::Result;
use crate::network::{Dataset, Parameters, Step, Totals, Work};
use crate::train::{Epoch, History, Score};

/// In a cross-validation, a later epoch is kept unless its loss is this many times the lowest. A mean
/// of members overfits later than each of them does.
const BEST_EPOCH_TOLERANCE: f64 = 1.02;

/// A step for each member that has a data set. Only the sums are used, so the normalizer is arbitrary.
fn create_evaluation_steps<'a>(
    datasets: impl Iterator<Item = Option<&'a Dataset>>,
) -> Vec<Option<Step<'a>>> {
    datasets.map(|data| data.map(|data| Step::on_all_rows(data, 1.0))).collect()
}

impl Run<'_> {
    /// Waits for the device, and adds its sums to each member's.
    pub(super) async fn read_loss_sums(&mut self) -> Result<()> {
        let totals = self.trainer.network.engine.totals().await?;
        self.add_totals(&totals).await
    }

    async fn add_totals(&mut self, totals: &[Totals]) -> Result<()> {
        for (index, &totals) in totals.iter().enumerate() {
            self.members[index].position.totals += totals;
            let loss = self.members[index].position.totals.loss;
            self.handle_divergence(index, self.check_finite(index, loss)).await?;
        }
        Ok(())
    }

    /// Scores each member on the rows that `select` gives it, if it gives any.
    pub(super) async fn evaluate(
        &mut self,
        select: impl Fn(usize, &MemberState) -> Option<Dataset>,
    ) -> Result<Vec<Option<Score>>> {
        let datasets = Vec::from_iter(
            self.members.iter().enumerate().map(|(index, member)| select(index, member)),
        );
        let Some(storage) = datasets.iter().flatten().map(|data| &data.storage).next() else {
            return Ok(vec![None; datasets.len()]);
        };
        let trainer = &mut *self.trainer;
        let (engine, objective) =
            (&mut trainer.network.engine, trainer.settings.objective(Work::Evaluate));
        let steps = create_evaluation_steps(datasets.iter().map(Option::as_ref));
        let steps = Vec::from_iter(steps.iter().map(Option::as_slice));
        engine.run(&trainer.settings, Work::Evaluate, storage, &steps).await?;
        let scores = engine.totals().await?.into_iter().zip(&datasets).map(|(totals, data)| {
            let data = data.as_ref()?;
            Some(Score::new(totals, data, data.rows(), objective.normalizer(storage, &data.order)))
        });
        Ok(scores.collect())
    }

    /// Adds the epoch's totals, and returns each member's scores on its validation rows and on its
    /// training sample. A GPU starts up to `prefetch_count` steps of the next epoch meanwhile.
    async fn score_epoch(&mut self, prefetch_count: usize) -> Result<[Vec<Option<Score>>; 2]> {
        let (trainer, members) = (&mut *self.trainer, &self.members);
        // Indices into each member's data sets.
        let kinds = [1, 2];
        let datasets = kinds.map(|kind| {
            Vec::from_iter(
                members
                    .iter()
                    .map(|member| member.get_datasets()[kind].filter(|_| !member.is_over())),
            )
        });
        let steps =
            datasets.each_ref().map(|datasets| create_evaluation_steps(datasets.iter().copied()));
        let steps =
            steps.each_ref().map(|steps| Vec::from_iter(steps.iter().map(Option::as_slice)));
        // There is no training sample without validation rows, so this drops only the last items.
        let evaluations =
            Vec::from_iter(datasets.iter().zip(&steps).filter_map(|(datasets, steps)| {
                Some((&*datasets.iter().flatten().next()?.storage, &steps[..]))
            }));
        let next_steps =
            Vec::from_iter(members.iter().map(|member| member.predict_next_steps(prefetch_count)));
        let next_steps = Vec::from_iter(next_steps.iter().map(Vec::as_slice));
        let next_steps = (&*members[0].train.storage, &next_steps[..]);
        let (engine, mut totals) = (&mut trainer.network.engine, Vec::new());
        let result =
            engine.end_epoch(&trainer.settings, &evaluations, next_steps, &mut totals).await;

        let get_scores = |kind: usize| {
            let scores = datasets[kind - 1].iter().enumerate().map(|(index, data)| {
                let normalizer = members[index].normalizers[kind];
                data.map(|data| Score::new(totals[kind][index], data, data.rows(), normalizer))
            });
            scores.collect()
        };
        let scores = result.map(|()| kinds.map(get_scores));
        self.prefetch_count = prefetch_count;
        self.add_totals(totals.first().map_or(&[], Vec::as_slice)).await.and(scores)
    }

    fn get_training_score(&self, member: &MemberState) -> Score {
        let rows = member.get_first_batches(member.epochs_done(), member.position.step);
        let normalizer = match rows.row_count() == member.train.rows() {
            true => member.normalizers[0],
            false => {
                let step = Step { rows, normalizer: None, learning_rate: 0.0, seed: 0 };
                step.get_normalizer(
                    &self.trainer.settings.objective(Work::Train),
                    &member.train.storage,
                )
            }
        };
        Score::new(member.position.totals, &member.train, rows.row_count(), normalizer)
    }

    pub(super) async fn end_epoch(&mut self, prefetch_count: usize) -> Result<Option<Epoch>> {
        let ([validations, samples], mut ended) =
            (self.score_epoch(prefetch_count).await?, Vec::new());
        for index in 0..self.members.len() {
            let member_state = &self.members[index];
            if member_state.is_over() {
                continue;
            }
            let last_step = member_state.position.step.saturating_sub(1);
            let epoch = Epoch {
                number: member_state.epochs_done() + 1,
                training: self.get_training_score(member_state),
                validation: validations[index],
                training_sample: samples[index],
                learning_rate: member_state
                    .get_learning_rate(member_state.epochs_done(), last_step),
            };
            let check_result =
                self.check_growth(index, epoch.training.loss, DIVERGENCE_RATIO).await;
            let check_result = check_result.and_then(|()| {
                self.check_finite(index, epoch.validation.map_or(0.0, |score| score.loss))
            });
            if self.handle_divergence(index, check_result).await? {
                ended.push((index, epoch));
            }
        }
        let indices = ended.iter().map(|&(index, _)| index);
        let improved = Vec::from_iter(indices.filter(|&index| self.has_improved(index, &ended)));
        if !improved.is_empty() {
            self.trainer.network.engine.save_best_weights(&improved).await?;
            improved.iter().for_each(|&index| self.members[index].best = Some(BestWeights::Engine));
        }
        for &(index, epoch) in &ended {
            let position = &mut self.members[index].position;
            position.history.epochs.push(epoch);
            (position.step, position.totals) = Default::default();
        }
        let mean = Epoch::mean(&Vec::from_iter(ended.iter().map(|&(_, epoch)| epoch)));
        self.mean_history.iter_mut().for_each(|history| history.epochs.extend(mean));
        Ok(mean)
    }

    /// Each member's best weights so far, if it has any and they are finite.
    pub(super) async fn read_best_weights(&mut self) -> Result<Vec<Option<Parameters>>> {
        let is_in_engine = |member: &MemberState| matches!(member.best, Some(BestWeights::Engine));
        if self.members.iter().any(is_in_engine) {
            let saved = self.trainer.network.engine.read_best_weights().await?;
            for (index, weights) in saved.into_iter().enumerate() {
                if is_in_engine(&self.members[index])
                    && self.handle_divergence(index, self.check_values(index, &weights)).await?
                {
                    self.members[index].best = Some(BestWeights::Host(weights));
                }
            }
        }
        let weights = self.members.iter().map(|member| match &member.best {
            Some(BestWeights::Host(weights)) => Some(weights.clone()),
            _ => None,
        });
        Ok(weights.collect())
    }

    /// Whether the epochs that have just `ended` are the best so far for a member: by its own
    /// validation rows or, in a cross-validation, by those of the others.
    fn has_improved(&self, member: usize, ended: &[(usize, Epoch)]) -> bool {
        let judges =
            || ended.iter().filter(|(index, _)| (*index == member) != self.is_cross_validation);
        let loss =
            |epoch: &Epoch| epoch.validation.and(epoch.watched(&self.members[member].options));
        let allowance = if self.is_cross_validation { BEST_EPOCH_TOLERANCE } else { 1.0 };
        let earlier = |at: usize| {
            let own = |history: &History| history.epochs.get(at).and_then(loss);
            judges()
                .map(|(index, _)| own(&self.members[*index].position.history))
                .sum::<Option<f64>>()
        };
        let latest = judges().map(|(_, epoch)| loss(epoch)).sum::<Option<f64>>();
        latest.is_some_and(|latest| {
            (0..self.members[member].epochs_done())
                .filter_map(earlier)
                .all(|it| latest < it * allowance)
        })
    }
}
