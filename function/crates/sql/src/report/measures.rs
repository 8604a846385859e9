//! Aggregates and window functions, as DataFusion's.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::{
    array_agg, count, first_last, median, min_max, sum, variance,
};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    self as df, AggregateUDF, LogicalPlanBuilder, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition,
};

use super::lower::{Lowering, column, with_column};
use super::scan::column_name;
use crate::expr::Slot;
use crate::plan::{FrameEdge, Measure, Primitive, Window};
use crate::types::Type;

impl Lowering {
    pub fn aggregate(
        &mut self,
        rows: LogicalPlanBuilder,
        keys: &[Slot],
        measures: &[Measure],
    ) -> Result<LogicalPlanBuilder> {
        let key_ids: BTreeSet<usize> = keys.iter().map(|key| key.id).collect();
        let mut outputs: Vec<df::Expr> = key_ids.iter().copied().map(column).collect();
        let keys = outputs.clone();
        // DataFusion needs a key or an aggregate, and `HAVING` alone has neither.
        let mut aggregates = if measures.is_empty() {
            vec![count::count(df::lit(true))]
        } else {
            Vec::new()
        };
        for measure in measures {
            let call = AggregateFunction::new_udf(
                aggregate_function(measure.primitive)?,
                self.arguments(measure)?,
                measure.is_distinct,
                self.filter_of(measure)?,
                self.sort_keys(&measure.order_by)?,
                null_treatment(measure),
            );
            let name = self.fresh_name();
            aggregates.push(df::Expr::AggregateFunction(call).alias(&name));
            outputs.push(result(name, measure).alias(column_name(measure.output.id)));
        }
        rows.aggregate(keys, aggregates)?.project(outputs)
    }

    pub fn window(
        &mut self,
        rows: LogicalPlanBuilder,
        measure: &Measure,
        window: &Window,
    ) -> Result<LogicalPlanBuilder> {
        let mut call = WindowFunction::new(
            window_function(measure.primitive)?,
            self.arguments(measure)?,
        );
        call.params.partition_by = self.exprs(&window.partition_by)?;
        call.params.order_by = self.sort_keys(&window.order_by)?;
        call.params.filter = self.filter_of(measure)?;
        call.params.distinct = measure.is_distinct;
        call.params.null_treatment = null_treatment(measure);
        call.params.window_frame = WindowFrame::new_bounds(
            if window.frame.counts_rows {
                WindowFrameUnits::Rows
            } else {
                WindowFrameUnits::Range
            },
            bound(window.frame.start, WindowFrameBound::Preceding),
            bound(window.frame.end, WindowFrameBound::Following),
        );
        let name = self.fresh_name();
        let rows = rows.window([df::Expr::from(call).alias(&name)])?;
        with_column(rows, &measure.output, result(name, measure))
    }

    fn filter_of(&mut self, measure: &Measure) -> Result<Option<Box<df::Expr>>> {
        match &measure.filter {
            Some(filter) => Ok(Some(Box::new(self.expr(filter)?))),
            None => Ok(None),
        }
    }

    fn arguments(&mut self, measure: &Measure) -> Result<Vec<df::Expr>> {
        let mut arguments = self.exprs(&measure.args)?;
        // A sum of 128 bits would wrap around unseen. The cast of its result checks this one.
        if let (Primitive::Sum, Type::Decimal(38, scale)) = (measure.primitive, &measure.output.ty)
        {
            arguments = vec![df::cast(
                arguments.remove(0),
                DataType::Decimal256(76, *scale as i8),
            )];
        }
        Ok(arguments)
    }
}

/// DataFusion's result, in the type of the measure's slot.
fn result(name: String, measure: &Measure) -> df::Expr {
    df::cast(df::ident(name), measure.output.ty.arrow())
}

fn null_treatment(measure: &Measure) -> Option<NullTreatment> {
    measure.ignores_nulls.then_some(NullTreatment::IgnoreNulls)
}

fn bound(edge: FrameEdge, unbounded: fn(ScalarValue) -> WindowFrameBound) -> WindowFrameBound {
    let distance = |rows: i32| ScalarValue::UInt64(Some(rows.unsigned_abs().into()));
    match edge {
        FrameEdge::Unbounded => unbounded(ScalarValue::UInt64(None)),
        FrameEdge::Offset(0) => WindowFrameBound::CurrentRow,
        FrameEdge::Offset(rows @ ..0) => WindowFrameBound::Preceding(distance(rows)),
        FrameEdge::Offset(rows) => WindowFrameBound::Following(distance(rows)),
    }
}

fn aggregate_function(primitive: Primitive) -> Result<Arc<AggregateUDF>> {
    Ok(match primitive {
        Primitive::Count => count::count_udaf(),
        Primitive::Sum => sum::sum_udaf(),
        Primitive::Min => min_max::min_udaf(),
        Primitive::Max => min_max::max_udaf(),
        Primitive::First => first_last::first_value_udaf(),
        Primitive::Last => first_last::last_value_udaf(),
        Primitive::Collect => array_agg::array_agg_udaf(),
        Primitive::Median => median::median_udaf(),
        Primitive::SampleVariance => variance::var_samp_udaf(),
        Primitive::PopulationVariance => variance::var_pop_udaf(),
        other => {
            return Err(DataFusionError::Internal(format!(
                "{other:?} needs a window"
            )));
        }
    })
}

fn window_function(primitive: Primitive) -> Result<WindowFunctionDefinition> {
    Ok(WindowFunctionDefinition::WindowUDF(match primitive {
        Primitive::First => nth_value::first_value_udwf(),
        Primitive::Last => nth_value::last_value_udwf(),
        Primitive::RowNumber => row_number::row_number_udwf(),
        Primitive::Rank => rank::rank_udwf(),
        Primitive::DenseRank => rank::dense_rank_udwf(),
        Primitive::PercentRank => rank::percent_rank_udwf(),
        Primitive::CumulativeDistribution => cume_dist::cume_dist_udwf(),
        Primitive::Ntile => ntile::ntile_udwf(),
        Primitive::Lag => lead_lag::lag_udwf(),
        Primitive::Lead => lead_lag::lead_udwf(),
        other => return aggregate_function(other).map(WindowFunctionDefinition::AggregateUDF),
    }))
}
